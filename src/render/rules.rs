//! The rules' documentation, for `rightsize explain` and for `docs/rules.md`.

use std::fmt::Write;

use super::page::Page;
use crate::advice::{Policy, RULES, Rule};

fn by_name() -> Vec<&'static Rule> {
    let mut rules = RULES.to_vec();
    rules.sort_by_key(|rule| rule.id.name());
    rules
}

fn sections(rule: &Rule) -> [(&'static str, &'static str); 3] {
    [("What it detects", rule.detects), ("Why it matters", rule.why), ("What to do", rule.remedy)]
}

pub fn rule_list(policy: &Policy) -> String {
    let mut page = Page::default();
    for rule in by_name() {
        let off = if policy.is_on(rule.id) { "" } else { " (Off at this site.)" };
        page.paragraph(&format!("{:18}", rule.id), format!("{}{off}", rule.detects));
    }
    page.finish()
}

/// Describes a rule, with the site's own thresholds and note.
pub fn explain(rule: &Rule, policy: &Policy) -> String {
    let mut page = Page::default();
    page.line(format!("{}{}", rule.id, if policy.is_on(rule.id) { "" } else { " (off at this site)" }));
    for (heading, text) in
        sections(rule).into_iter().chain(policy.note(rule.id).map(|note| ("At this site", note)))
    {
        page.gap();
        page.line(heading);
        page.paragraph("  ", text);
    }
    if !rule.thresholds.is_empty() {
        page.gap();
        page.line(format!("Settings, under [rules.{}]", rule.id));
        for threshold in rule.thresholds {
            page.paragraph(
                &format!("  {:26} ", format!("{} = {}", threshold.key, policy.amount(threshold).setting())),
                threshold.meaning,
            );
        }
    }
    page.finish()
}

pub fn rules_page() -> String {
    let mut text = String::from(
        "# Rules\n\n<!-- Generated from src/advice/rules by `rightsize explain --markdown`. -->\n\n\
         A finding ends with its rule's name, and `rightsize explain RULE` prints its entry with your site's settings.\n\
         Each table's keys go under `[rules.RULE]` in the [settings file](settings.md).\n\
         [Advice](advice.md) describes the guards that come before every rule.\n",
    );
    for rule in by_name() {
        let _ = writeln!(text, "\n## {}", rule.id);
        for (heading, section) in sections(rule) {
            let _ = writeln!(
                text,
                "\n{}",
                textwrap::fill(
                    &format!("**{heading}.** {section}"),
                    textwrap::Options::new(110).word_splitter(textwrap::WordSplitter::NoHyphenation)
                )
            );
        }
        if !rule.thresholds.is_empty() {
            text.push_str("\n| Key | Default | Meaning |\n|---|---|---|\n");
        }
        for threshold in rule.thresholds {
            let _ = writeln!(
                text,
                "| `{}` | `{}` | {} |",
                threshold.key,
                threshold.default.setting(),
                threshold.meaning
            );
        }
    }
    text
}
