from portvakt.cli.main import main

main()
