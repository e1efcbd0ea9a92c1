//! Lines of plain ASCII, at most 80 columns. Everything that is printed goes through here.

use std::fmt::Display;

pub const WIDTH: usize = 80;

/// Replaces whatever is not printable ASCII, so that no text can move the cursor or start a line.
pub fn clean(text: impl Display) -> String {
    text.to_string().chars().map(|c| if c.is_ascii_graphic() || c == ' ' { c } else { '?' }).collect()
}

pub fn shorten(text: impl Display, width: usize) -> String {
    let text = clean(text);
    if text.len() > width { format!("{}...", &text[..width.saturating_sub(3)]) } else { text }
}

/// For paths, whose end says the most.
pub fn shorten_start(text: impl Display, width: usize) -> String {
    let text = clean(text);
    if text.len() > width { format!("...{}", &text[text.len() - width.saturating_sub(3)..]) } else { text }
}

#[derive(Clone, Default)]
pub struct Page(Vec<String>);

impl Page {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn line(&mut self, text: impl Display) {
        self.0.push(shorten(text.to_string().trim_end(), WIDTH));
    }

    /// For what is pasted, which must stay whole however long it is.
    pub fn verbatim(&mut self, text: impl Display) {
        self.0.push(clean(text));
    }

    /// Ends a block, if there is one to end.
    pub fn gap(&mut self) {
        if self.0.last().is_some_and(|line| !line.is_empty()) {
            self.0.push(String::new());
        }
    }

    /// Later lines are indented, so that only the caller decides how a line begins.
    pub fn paragraph(&mut self, first: &str, text: impl Display) {
        self.wrap(first, &" ".repeat(first.len().max(2)), text);
    }

    pub fn wrap(&mut self, first: &str, later: &str, text: impl Display) {
        let options = textwrap::Options::new(WIDTH - 1).word_splitter(textwrap::WordSplitter::NoHyphenation);
        let text = clean(text);
        self.0.extend(
            textwrap::wrap(&text, options.initial_indent(first).subsequent_indent(later))
                .into_iter()
                .map(String::from),
        );
    }

    pub fn banner(&mut self, title: impl Display) {
        self.line(format!("{:=<WIDTH$}", format!("==== {title} ")));
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn finish(self) -> String {
        self.0.into_iter().map(|line| line + "\n").collect()
    }
}
