from attemptlog.cli import main

main()
