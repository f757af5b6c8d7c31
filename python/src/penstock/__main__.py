from penstock._command import main

main()
