"""Where the single executable begins."""

import multiprocessing

if __name__ == "__main__":
    multiprocessing.freeze_support()  # a worker process begins here too

    from smsengine.cli import main

    main(prog_name="smsengine")
