"""The mark of a test that needs Ganak."""

import pytest

from pipeline.core.plugins import has_ganak

needs_ganak = pytest.mark.skipif(not has_ganak(), reason="pyganak is not installed: it needs glibc 2.34 or later")
