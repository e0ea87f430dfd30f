"""Check the section ``logging`` by Python's own rules, and open no file or socket.

This closes the log handlers of the present process, so only a command may call it.
"""

import inspect
import logging
import os
from collections.abc import Iterator, Mapping
from copy import deepcopy
from logging import handlers
from logging.config import DictConfigurator
from pathlib import Path
from typing import Any

_FILE_HANDLERS = (
    logging.FileHandler,
    handlers.RotatingFileHandler,
    handlers.TimedRotatingFileHandler,
    handlers.WatchedFileHandler,
)


def problems(section: object) -> Iterator[str]:
    """Yield why COBalD would refuse this section, if it would."""
    if not isinstance(section, Mapping):
        yield f"logging: expected keys and values, got {section!r}"
        return
    try:
        config: Any = deepcopy(dict(section)) | {"disable_existing_loggers": False}
        _DryConfigurator(config).configure()
    except Exception as error:
        causes = [str(error)]
        while isinstance(error.__cause__, Exception):
            error = error.__cause__
            causes.append(str(error))
        yield f"logging: {': '.join(causes)}"


def _try_file_handler(factory: Any, arguments: dict[str, Any]) -> None:
    """Let Python's handler check its arguments. With ``delay``, it opens no file."""
    handler = factory(**arguments | {"delay": True})
    if (
        not Path(handler.baseFilename).parent.is_dir()
        or Path(handler.baseFilename).is_dir()
    ):
        raise ValueError(
            f"{handler.baseFilename} is not a file in a folder that exists"
        )
    with open(os.devnull, handler.mode):
        pass


class _DryConfigurator(DictConfigurator):
    """Makes no object of other packages, and sets up loggers that nobody uses."""

    def configure_custom(self, config: Any) -> logging.Filter:
        keywords = {key: config[key] for key in config if key not in ("()", ".")}
        inspect.signature(self.resolve(config["()"])).bind_partial(**keywords)
        return logging.Filter()

    def configure_formatter(self, config: Any) -> Any:
        if (
            self.resolve(config.get("class") or "logging.Formatter")
            is not logging.Formatter
        ):
            return logging.Formatter()
        return super().configure_formatter(config)

    def configure_handler(self, config: Any) -> logging.Handler:
        if not (name := config.pop("()", None) or config.pop("class", None)):
            raise ValueError("it has no 'class'")
        factory = self.resolve(name)

        def try_arguments(**arguments: Any) -> logging.Handler:
            if (
                factory is not handlers.QueueHandler
            ):  # For that one, Python takes more keys.
                inspect.signature(factory).bind(**arguments)
            if factory in _FILE_HANDLERS:
                _try_file_handler(factory, arguments)
            return logging.NullHandler()

        config["()"] = try_arguments
        return super().configure_handler(config)

    def configure_logger(
        self, name: str, config: Any, incremental: bool = False
    ) -> None:
        self.common_logger_config(logging.Logger(name), config, incremental)

    def configure_root(self, config: Any, incremental: bool = False) -> None:
        self.configure_logger("root", config, incremental)
