"""A model on a backend."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._binding import IOBinding, OrtValue
from ._declarations import Model, ModelMetadata, NodeArg, Source
from ._options import RunOptions, SessionOptions
from ._providers import CPU, CUDA, ProviderOptions, Providers, gpu_backend, normalized, usable

# What ONNX Runtime's constructor also reads.
IGNORED = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}


class InferenceSession:
    """ONNX Runtime's class of this name, with results that are the same on every machine.

    A GPU's provider, such as CUDA's, means our GPU backend. `backend` overrides the providers with
    `cpu`, `threaded`, `threaded:N`, `gpu`, `gpu:N` or `auto`. Any number of threads may run a
    session at once. Its pickle holds the model's bytes, or its path.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        *,
        backend: str | None = None,
        **kwargs: Any,
    ) -> None:
        if unknown := kwargs.keys() - IGNORED:
            # ONNX Runtime takes any keyword, so libraries pass some by mistake.
            warnings.warn(f"the keywords {sorted(unknown)} have no meaning", stacklevel=2)
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options is no samebits.SessionOptions, but {type(sess_options)}")
        # The doubled underscores keep these clear of a subclass's own.
        self.__options = copy.copy(sess_options) or SessionOptions()
        self.__model = Model(path_or_bytes, self.__options.integer)
        self.__source = (
            path_or_bytes if isinstance(path_or_bytes, bytes) else os.path.abspath(path_or_bytes)
        )
        self.__compile(normalized(providers, provider_options), backend)

    def __compile(self, requested: dict[str, dict[str, str]], backend: str | None) -> None:
        if backend is None:
            providers = usable(requested)
            name, options = next(iter(providers.items()))
            chosen = self.__options._cpu_backend() if name == CPU else gpu_backend(options)
        else:
            providers, chosen = (
                {CUDA: {}, CPU: {}} if backend.startswith("gpu") else {CPU: {}},
                backend,
            )
        self.__session = _native.Session(self.__model.native, chosen, bool(self.__options.winograd))
        self.__requested, self.__backend, self.__providers = requested, backend, providers

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The outputs of these names, or all. Inputs are read in place, with any strides."""
        model = self.__model
        numbers = (
            [*map(model.output_number, output_names)] if output_names else range(len(model.outputs))
        )
        poll = run_options._poll if run_options else None
        if poll:
            poll()
        results = self.__session.run(model.admit(input_feed), poll)
        return [model.outputs[number]._declared(results[number]) for number in numbers]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [
            *map(
                OrtValue,
                InferenceSession.run(self, output_names, input_dict_ort_values, run_options),
            )
        ]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(lambda names, feed: InferenceSession.run(self, names, feed, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return list(self.__model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self.__model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self.__model.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self.__model.native.metadata())

    def get_session_options(self) -> SessionOptions:
        return copy.copy(self.__options)

    def get_providers(self) -> list[str]:
        """The one in use comes first."""
        return list(self.__providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return copy.deepcopy(self.__providers)

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        self.__compile(normalized(providers, provider_options), None)

    def disable_fallback(self) -> None:
        """No effect: a run that fails is never tried again elsewhere."""

    def enable_fallback(self) -> None:
        """No effect: a run that fails is never tried again elsewhere."""

    def __getstate__(self) -> dict[str, Any]:
        native = ("_InferenceSession__model", "_InferenceSession__session")
        return {key: value for key, value in vars(self).items() if key not in native}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__model = Model(self.__source, self.__options.integer)
        self.__compile(self.__requested, self.__backend)
