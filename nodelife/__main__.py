from nodelife.cli.main import main

main()
