from skillwing_bot.cli import main

main()
