from jitney.cli import main

main()
