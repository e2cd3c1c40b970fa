from hpcgran.cli import main

main()
