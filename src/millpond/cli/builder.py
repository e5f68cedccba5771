"""`millpond builder`."""

from typing import Annotated

from typer import Option


def builder(
    *,
    port: Annotated[int, Option(min=0, max=65535, metavar="P", help="The port. Default: any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Build, see and train a network on a local page."""
    import os
    import threading
    import webbrowser

    from millpond.extras import require

    for module in ("starlette", "uvicorn", "latex2mathml", "matplotlib"):
        require(module, "builder")
    from millpond.builder import server

    try:
        listener = server.listen(port)
    except OSError as error:
        raise ValueError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Try another --port."
        ) from None
    address = f"http://{server.HOST}:{listener.getsockname()[1]}/"
    print(address, flush=True)
    if browser:  # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.make_server(listener).run([listener])
