"""Messages go to the logger `tracegather`, or to standard error in a program that has set up no logging."""

import logging
import sys

_logger = logging.getLogger("tracegather")
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)


def log(level: int, message: str) -> None:
    if _logger.hasHandlers():
        _logger.log(level, "%s", message)
    elif _logger.isEnabledFor(level) and sys.stderr:
        sys.stderr.write(f"tracegather: {message}\n")


def warn(message: str) -> None:
    log(logging.WARNING, message)
