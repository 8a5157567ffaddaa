from casa_perception.cli.main import main

main()
