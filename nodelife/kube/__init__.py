"""The Kubernetes side: client, watches, writes and Leases. Only this imports the kubernetes package."""
