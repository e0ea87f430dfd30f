import pytest

pytest.register_assert_rewrite(f"{__name__}.cli", f"{__name__}.tardis")
