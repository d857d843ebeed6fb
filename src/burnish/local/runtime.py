"""llama.cpp, loaded once per model file."""

import functools
import os
import re
import secrets
import threading
import time
from pathlib import Path
from typing import Any

import gguf

from burnish.core.errors import InputError

CONTEXT_TOKENS = 8192
_PREFIX_CACHE_MIB = 512
_MAX_THREADS = 8
_LOG_NOTHING = 0
# The CPU kernels take rows in fours: the last token, and three guessed ones.
_GUESSED_TOKENS = 3


class LocalModelError(RuntimeError):
    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error.get("message", error))
        self.code = error.get("code")


class Runtime:
    def __init__(self, file: Path) -> None:
        # On busy cores, OpenMP's default spin-wait slows generation tenfold. It reads this when it loads.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        import xllamacpp

        self._lock = threading.Lock()
        self.identity = f"{file.name} {file.stat().st_size} {file.stat().st_mtime_ns}"
        params = xllamacpp.CommonParams()
        params.model.path = str(file)
        params.n_ctx = CONTEXT_TOKENS
        params.n_parallel = 1
        params.cache_ram_mib = _PREFIX_CACHE_MIB
        params.verbosity = _LOG_NOTHING
        # Flash attention slows down generation's small batches on a CPU.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
        # Speculative decoding from n-grams pays, because calls repeat earlier calls and answers repeat results.
        params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_MOD]
        guessing = params.speculative.ngram_mod
        guessing.n_match = guessing.n_min = guessing.n_max = _GUESSED_TOKENS
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(cores, _MAX_THREADS)
        # The library always opens a port. Burnish does not use it, so a random key locks it.
        params.hostnames = ["127.0.0.1"]
        params.api_keys = [secrets.token_hex()]
        try:
            self.chat_template, self._control_tokens = _read_metadata(file)
            self._server = xllamacpp.Server(params)
        except (RuntimeError, ValueError, KeyError, IndexError) as error:
            raise InputError(f"{file}: llama.cpp cannot load this file as a chat model.") from error

    def as_text(self, text: str) -> str:
        """Breaks up the model's control tokens, so that logged text cannot end a turn or start one."""
        return self._control_tokens.sub(lambda token: f"{token.group()[0]} {token.group()[1:]}", text)

    def chat(self, request: dict[str, Any]) -> tuple[dict[str, Any], float]:
        """The reply, and the seconds that it took without the wait for other callers."""
        with self._lock:
            started = time.monotonic()
            reply: dict[str, Any] = self._server.handle_chat_completions(request)
            seconds = time.monotonic() - started
        if "choices" not in reply:
            raise LocalModelError(reply.get("error", reply))
        return reply, seconds


@functools.cache
def load_runtime(file: Path) -> Runtime:
    return Runtime(file)


def _read_metadata(file: Path) -> tuple[str, re.Pattern[str]]:
    fields = gguf.GGUFReader(file).fields
    tokens, kinds = fields[gguf.Keys.Tokenizer.LIST], fields[gguf.Keys.Tokenizer.TOKEN_TYPE].contents()
    special = (gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED)
    control = [tokens.contents(index) for index, kind in enumerate(kinds) if kind in special]
    pattern = "|".join(re.escape(token) for token in control if len(token.strip()) > 1) or "(?!)"
    return fields[gguf.Keys.Tokenizer.CHAT_TEMPLATE].contents(), re.compile(pattern)
