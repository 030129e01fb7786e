"""The check for import cycles, on small crates that have one and that do not."""

import contextlib
import io
import tempfile
import unittest
from pathlib import Path

import cycles

LIB = "mod a; mod b; pub use a::{A, A as Renamed}; pub use a::*; pub use b::B;"
A_USES_B = "use crate::b::B; pub struct A(B); pub fn function() {} generate!(Generated);"


def status(files: dict[str, str]) -> int:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return cycles.main([f"{folder}/lib.rs"])


def status_with_b(text: str) -> int:
    return status({"lib.rs": LIB, "a.rs": A_USES_B, "b.rs": f"pub struct B; {text}"})


class Cycles(unittest.TestCase):
    def test_each_way_to_name_an_item_closes_a_cycle(self) -> None:
        for text in [
            "use crate::a::A;",
            "use super::{a::{self, A as Other}};",
            "use crate::A;",
            "use crate::Renamed;",
            "use crate::function;",
            "use crate::a::Generated;",
            "use crate::a::*;",
            "use crate::*; fn f(_: A) {}",
            "use crate::a as other; fn f() { other::function() }",
            "fn f() { crate::A::new(); }",
            "fn f() { let _ = ('\"', 0..super::a::function(), '\"'); }",
            "macro_rules! m { () => { $crate::a::function() } }",
            "mod inline { use super::super::A; }",
        ]:
            with self.subTest(text):
                self.assertEqual(status_with_b(text), 1)

    def test_comments_strings_and_other_crates_do_not(self) -> None:
        for text in [
            "/// [`crate::A`]",
            "/* use crate::A; */",
            'const S: [&str; 2] = ["\\" crate::A", r#"" crate::A"#];',
            "use other::a::A;",
        ]:
            with self.subTest(text):
                self.assertEqual(status_with_b(text), 0)

    def test_only_a_parent_is_excused(self) -> None:
        family = {
            "lib.rs": "mod p; mod q;",
            "p/mod.rs": "mod x; mod y; pub use x::X; pub struct P(X, y::Y);",
            "p/x.rs": "pub struct X(super::P);",
            "p/y.rs": "pub struct Y(super::P, super::X);",
            "q.rs": "pub struct Q(crate::p::P);",
        }
        self.assertEqual(status(family), 0)
        self.assertEqual(status(family | {"p/x.rs": "pub struct X(super::y::Y);"}), 1)
        self.assertEqual(status(family | {"p/x.rs": "pub struct X(crate::q::Q);"}), 1)


if __name__ == "__main__":
    unittest.main()
