"""`python -m nearshap`, which is the `nearshap` command."""

from nearshap._command import main

if __name__ == "__main__":
    main()
