from tf1train.cli.main import main

main()
