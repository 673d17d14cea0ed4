from idsctl.cli.main import main

main()
