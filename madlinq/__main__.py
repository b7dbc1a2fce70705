from madlinq.cli import main

main()
