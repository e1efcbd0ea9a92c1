//! Lines of at most 80 columns. Everything that is printed goes through here.
//!
//! They are plain ASCII, unless the command has found that it writes to a UTF-8 terminal.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const WIDTH: usize = 80;
const ELLIPSIS: &str = "...";

/// Nothing on a node ever sets this, so whatever is written there stays ASCII.
static SHOWS_UNICODE: AtomicBool = AtomicBool::new(false);

/// Keeps the letters of every script in all the text that this process renders from now on.
pub fn show_unicode() {
    SHOWS_UNICODE.store(true, Ordering::Relaxed);
}

/// Whether a character moves the cursor, starts a line, or turns the text around it back to front.
fn steers_the_terminal(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Puts `?` in place of each character that cannot be shown as plain text.
pub fn clean(text: impl Display) -> String {
    let shows_unicode = SHOWS_UNICODE.load(Ordering::Relaxed);
    let is_shown =
        |character: char| (shows_unicode || character.is_ascii()) && !steers_the_terminal(character);
    text.to_string().chars().map(|character| if is_shown(character) { character } else { '?' }).collect()
}

/// Returns how many of a terminal's columns clean text takes. A Chinese letter takes two, and an accent none.
pub fn columns(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

/// Returns the length in bytes of as many of `characters` as fit beside an ellipsis.
fn bytes_that_fit(characters: impl Iterator<Item = char>, width: usize) -> usize {
    let mut taken = ELLIPSIS.len();
    let fits = |character: &char| {
        taken += character.width().unwrap_or(0);
        taken <= width
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

pub fn shorten(text: impl Display, width: usize) -> String {
    let text = clean(text);
    if columns(&text) <= width {
        return text;
    }
    format!("{}{ELLIPSIS}", &text[..bytes_that_fit(text.chars(), width)])
}

/// This is for paths, whose end says the most.
pub fn shorten_start(text: impl Display, width: usize) -> String {
    let text = clean(text);
    if columns(&text) <= width {
        return text;
    }
    format!("{ELLIPSIS}{}", &text[text.len() - bytes_that_fit(text.chars().rev(), width)..])
}

/// Returns the text in exactly this many columns, shortened or filled up with spaces.
pub fn cell(text: impl Display, width: usize) -> String {
    filled(shorten(text, width), ' ', width)
}

fn filled(mut text: String, filling: char, width: usize) -> String {
    text.extend(std::iter::repeat_n(filling, width.saturating_sub(columns(&text))));
    text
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
        self.line(filled(clean(format_args!("==== {title} ")), '=', WIDTH));
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn finish(self) -> String {
        self.0.into_iter().map(|line| line + "\n").collect()
    }
}
