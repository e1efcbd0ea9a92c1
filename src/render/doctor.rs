//! What `rightsize doctor` found.

use super::page::Page;
use crate::words::count;

pub enum Check {
    Fine(String),
    /// It works, but with something to know.
    Note(String),
    Broken {
        problem: String,
        mend: String,
    },
}

impl Check {
    pub fn broken(problem: impl Into<String>, mend: impl Into<String>) -> Self {
        Self::Broken { problem: problem.into(), mend: mend.into() }
    }

    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Broken { .. })
    }
}

/// Each check comes with its topic.
pub fn doctor(host: &str, checks: &[(&str, Check)]) -> String {
    let mut page = Page::default();
    page.banner(format!("rightsize: doctor on {host}"));
    for (topic, check) in checks {
        let (mark, text) = match check {
            Check::Fine(text) => ("ok", text.clone()),
            Check::Note(text) => ("note", text.clone()),
            Check::Broken { problem, mend } => ("FIX", format!("{problem}. {mend}")),
        };
        page.paragraph(&format!("{mark:<5}{topic:<11}"), text);
    }
    page.banner(match checks.iter().filter(|(_, check)| check.is_broken()).count() {
        0 => "nothing to fix".into(),
        broken => format!("{} to fix", count(broken, "thing")),
    });
    page.finish()
}
