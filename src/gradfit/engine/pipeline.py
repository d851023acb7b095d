"""Numba's compiler, less the work that kernels do not need.

Left to itself, it optimises each helper and makes machine code for it, though a helper never runs by itself
and is optimised again in every caller. That would be a third of the first command's time.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler


class _Whole(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module would do it all again."""
        module.data_layout = self.codegen._data_layout


class _Part(_Whole):
    def _optimize_final_module(self) -> None:
        """Callers link a copy. All that is left to become machine code is the variables that Numba sets."""
        self._finalized = True
        self._get_module_for_linking()
        self._final_module: Any = self._final_module.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "internal"
        passes = binding.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self.codegen._pass_builder())


class Pipeline(compiler.Compiler):
    """For a kernel. All that is compiled meanwhile is part of it: helpers, and Numba's own `min` or `**`."""

    def compile_extra(self, function: Any) -> Any:
        target = self.state.targetctx.codegen()
        self.state.library = _Whole(target, function.__qualname__)
        self.state.library.enable_object_caching()
        if hasattr(target, "_pass_builder"):  # From Numba 0.62.
            target._library_class = _Part
        try:
            return super().compile_extra(function)
        finally:
            vars(target).pop("_library_class", None)
