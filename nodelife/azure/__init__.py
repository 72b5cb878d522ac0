"""azure.json, credentials, the Resource Manager client and the two caches. Only this imports the Azure SDK."""
