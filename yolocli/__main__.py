import signal


def main() -> None:
    # There is nothing to tidy up yet, so Ctrl-C may simply end the imports, with no traceback.
    ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    if not ignored:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from yolocli.cli.main import run

    run([signal.SIGTERM] if ignored else [signal.SIGTERM, signal.SIGINT])


if __name__ == "__main__":
    main()
