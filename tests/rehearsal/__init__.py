"""The whole cloud chain on one machine. See docs/architecture.md."""

import pytest

pytest.register_assert_rewrite("rehearsal.access", "rehearsal.outcome")
