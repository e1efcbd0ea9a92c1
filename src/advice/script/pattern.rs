//! Regular expressions over a script's lines. They know only ASCII, which keeps them quick to compile.

use once_cell::sync::OnceCell;
use regex::bytes::{Captures, Regex, RegexBuilder};

pub struct Pattern {
    source: &'static str,
    compiled: OnceCell<Regex>,
}

/// One match of a pattern.
pub struct Found<'t> {
    line: &'t str,
    captures: Captures<'t>,
}

impl Pattern {
    /// White space in `source` is ignored, so a space is written `\s`.
    pub const fn new(source: &'static str) -> Self {
        Self { source, compiled: OnceCell::new() }
    }

    fn regex(&self) -> &Regex {
        let compile = || RegexBuilder::new(self.source).unicode(false).ignore_whitespace(true).build();
        self.compiled.get_or_init(|| compile().expect("every pattern is a constant that the tests compile"))
    }

    pub fn is_in(&self, line: &str) -> bool {
        self.regex().is_match(line.as_bytes())
    }

    pub fn all<'t>(&'t self, line: &'t str) -> impl Iterator<Item = Found<'t>> {
        self.regex().captures_iter(line.as_bytes()).map(move |captures| Found { line, captures })
    }

    pub fn first<'t>(&'t self, line: &'t str) -> Option<Found<'t>> {
        self.all(line).next()
    }

    pub fn replace(&self, line: &str, with: impl Fn(&Found<'_>) -> String) -> String {
        let mut replaced = String::new();
        let mut copied = 0;
        for found in self.all(line) {
            replaced.push_str(line.get(copied..found.start()).unwrap_or_default());
            replaced.push_str(&with(&found));
            copied = found.start() + found.text().len();
        }
        replaced + line.get(copied..).unwrap_or_default()
    }
}

impl<'t> Found<'t> {
    pub fn start(&self) -> usize {
        self.captures.get(0).map_or(0, |whole| whole.start())
    }

    pub fn text(&self) -> &'t str {
        self.captures.get(0).and_then(|whole| self.line.get(whole.range())).unwrap_or_default()
    }

    pub fn part(&self, name: &str) -> Option<&'t str> {
        self.line.get(self.captures.name(name)?.range())
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.part(name)?.parse().ok()
    }
}
