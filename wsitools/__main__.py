from wsitools.cli.main import main

main()
