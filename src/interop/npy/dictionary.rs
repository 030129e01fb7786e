//! Parses the Python dictionary in a header.
//!
//! The `npyz` crate allocates the length that a header claims, multiplies its shape unchecked, and
//! brings in a parser generator and a C build. An array of numbers needs only these three entries.

use std::io;

use crate::interop::file::bad_data;

pub struct Dictionary<'a> {
    pub descr: &'a str,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl<'a> Dictionary<'a> {
    pub fn parse(text: &'a str) -> io::Result<Self> {
        let mut rest = Cursor(text);
        let mut descr = None;
        let mut fortran_order = None;
        let mut shape = None;
        rest.sequence("{", "}", |rest| {
            let key = rest.string()?;
            rest.expect(":")?;
            let repeated = match key {
                "descr" if rest.eat("[") => {
                    return Err(bad_data("it holds a structured array; save each field by itself"));
                }
                "descr" => descr.replace(rest.string()?).is_some(),
                "fortran_order" => fortran_order.replace(rest.boolean()?).is_some(),
                "shape" => shape.replace(rest.lengths()?).is_some(),
                _ => return Err(damaged(format!("it has the unknown key `{key:.32}`"))),
            };
            if repeated { Err(damaged(format!("it has `{key}` twice"))) } else { Ok(()) }
        })?;
        if !rest.0.trim_ascii().is_empty() {
            return Err(rest.unexpected("its end"));
        }
        let missing = |key| damaged(format!("it has no `{key}`"));
        Ok(Self {
            descr: descr.ok_or_else(|| missing("descr"))?,
            fortran_order: fortran_order.ok_or_else(|| missing("fortran_order"))?,
            shape: shape.ok_or_else(|| missing("shape"))?,
        })
    }
}

fn damaged(how: String) -> io::Error {
    bad_data(format!("its header is damaged: {how}"))
}

/// The text that is still to be parsed.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.trim_ascii_start().strip_prefix(token).inspect(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> io::Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn unexpected(&self, expected: &str) -> io::Error {
        let found: String = self.0.trim_ascii().chars().take(32).collect();
        damaged(format!("expected {expected}, found {found:?}"))
    }

    /// Items between brackets, with a comma after each but perhaps the last.
    fn sequence(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.expect(open)?;
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn string(&mut self) -> io::Result<&'a str> {
        let text = self.0.trim_ascii_start();
        let quoted = |quote| text.strip_prefix(quote)?.split_once(quote);
        let (string, rest) =
            quoted('\'').or_else(|| quoted('"')).ok_or_else(|| self.unexpected("a string"))?;
        self.0 = rest;
        Ok(string)
    }

    fn boolean(&mut self) -> io::Result<bool> {
        let value = self.eat("True");
        if value || self.eat("False") { Ok(value) } else { Err(self.unexpected("True or False")) }
    }

    fn lengths(&mut self) -> io::Result<Vec<usize>> {
        let mut lengths = Vec::new();
        self.sequence("(", ")", |this| {
            let text = this.0.trim_ascii_start();
            let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
            let digits = &text[..text.len() - rest.len()];
            lengths.push(digits.parse().map_err(|_| this.unexpected("the length of an axis"))?);
            // Python 2 wrote long integers as `3L`.
            this.0 = rest.strip_prefix('L').unwrap_or(rest);
            Ok(())
        })?;
        Ok(lengths)
    }
}
