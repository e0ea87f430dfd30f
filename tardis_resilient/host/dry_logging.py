"""Check the section ``logging`` by Python's own rules, and open no file or socket.

This closes the log handlers of the present process, so only a command may call it.
"""

import inspect
import logging
from collections.abc import Iterator, Mapping
from copy import deepcopy
from logging.config import DictConfigurator
from logging.handlers import QueueHandler
from pathlib import Path
from typing import Any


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


class _DryConfigurator(DictConfigurator):
    """Makes no handler and no class of others, and sets up loggers that nobody uses."""

    def configure_custom(self, config: Any) -> logging.Filter:
        self.resolve(config["()"])
        return logging.Filter()

    def configure_formatter(self, config: Any) -> Any:
        if config.get("class"):
            return self.resolve(config["class"])
        return super().configure_formatter(config)

    def configure_handler(self, config: Any) -> logging.Handler:
        if not (name := config.pop("()", None) or config.pop("class", None)):
            raise ValueError("it has no 'class'")
        factory = self.resolve(name)

        def try_arguments(**arguments: Any) -> logging.Handler:
            if factory is not QueueHandler:  # Python takes further keys for this class.
                inspect.signature(factory).bind(**arguments)
            if not (folder := Path(arguments.get("filename", "")).parent).is_dir():
                raise ValueError(f"there is no folder {folder}")
            return logging.NullHandler()

        config["()"] = try_arguments
        return super().configure_handler(config)

    def configure_logger(
        self, name: str, config: Any, incremental: bool = False
    ) -> None:
        self.common_logger_config(logging.Logger(name), config, incremental)

    def configure_root(self, config: Any, incremental: bool = False) -> None:
        self.configure_logger("root", config, incremental)
