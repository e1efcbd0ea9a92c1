//! What `rightsize doctor` found.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::json::SCHEMA;
use super::page::Page;
use crate::words::{count, list};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Fine(String),
    /// It works, but with something to know.
    Note(String),
    Broken {
        problem: String,
        mend: String,
    },
}

pub struct NodeChecks {
    pub name: String,
    /// Each check comes with its topic. The error says why the node was not checked.
    pub checks: Result<Vec<(String, Check)>, Check>,
}

pub struct Diagnosis {
    pub host: String,
    /// Each check comes with its topic.
    pub checks: Vec<(&'static str, Check)>,
    /// It is `None` unless the nodes were to be checked.
    pub nodes: Option<Vec<NodeChecks>>,
}

impl Check {
    pub fn broken(problem: impl Into<String>, mend: impl Into<String>) -> Self {
        Self::Broken { problem: problem.into(), mend: mend.into() }
    }

    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Broken { .. })
    }

    /// `place` goes before its words.
    fn write(&self, topic: &str, place: &str, page: &mut Page) {
        let (mark, text) = match self {
            Self::Fine(text) => ("ok", text.clone()),
            Self::Note(text) => ("note", text.clone()),
            Self::Broken { problem, mend } => ("FIX", format!("{problem}. {mend}")),
        };
        page.paragraph(&format!("{mark:<5}{topic:<11}"), format!("{place}{text}"));
    }

    fn json(&self, topic: &str) -> Value {
        let (status, text, mend) = match self {
            Self::Fine(text) => ("ok", text, None),
            Self::Note(text) => ("note", text, None),
            Self::Broken { problem, mend } => ("fix", problem, Some(mend)),
        };
        json!({"topic": topic, "status": status, "text": text, "mend": mend})
    }
}

impl NodeChecks {
    fn all(&self) -> Vec<(&str, &Check)> {
        match &self.checks {
            Ok(checks) => checks.iter().map(|(topic, check)| (topic.as_str(), check)).collect(),
            Err(reason) => vec![("nodes", reason)],
        }
    }

    /// It is `None` for a node that was passed over.
    fn is_fine(&self) -> Option<bool> {
        let has_fault = self.all().iter().any(|(_, check)| check.is_broken());
        (has_fault || self.checks.is_ok()).then_some(!has_fault)
    }
}

impl Diagnosis {
    /// Returns each thing that is wrong on some node, or kept one from being checked, and the nodes that have it.
    fn on_nodes(&self) -> BTreeMap<(&str, &Check), Vec<&str>> {
        let mut found = BTreeMap::<_, Vec<&str>>::new();
        for node in self.nodes.iter().flatten() {
            for check in node.all().into_iter().filter(|(_, check)| check.is_broken() || node.checks.is_err())
            {
                found.entry(check).or_default().push(&node.name);
            }
        }
        found
    }

    pub fn things_to_fix(&self) -> usize {
        let here = self.checks.iter().map(|(_, check)| check);
        here.chain(self.on_nodes().into_keys().map(|(_, check)| check))
            .filter(|check| check.is_broken())
            .count()
    }

    pub fn text(&self) -> String {
        let mut page = Page::default();
        page.banner(format!("rightsize: doctor on {}", self.host));
        for (topic, check) in &self.checks {
            check.write(topic, "", &mut page);
        }
        if let Some(nodes) = &self.nodes {
            let fine = nodes.iter().filter(|node| node.is_fine() == Some(true)).count();
            let tally = format!("Nothing to fix on {fine} of {}", count(nodes.len(), "node"));
            if fine == nodes.len() { Check::Fine(tally) } else { Check::Note(tally) }
                .write("nodes", "", &mut page);
        }
        for ((topic, check), nodes) in self.on_nodes() {
            check.write(topic, &format!("On {}: ", list(nodes)), &mut page);
        }
        page.banner(match self.things_to_fix() {
            0 => "nothing to fix".into(),
            broken => format!("{} to fix", count(broken, "thing")),
        });
        page.finish()
    }

    pub fn json(&self) -> Value {
        let node = |node: &NodeChecks| {
            let checks: Value = node.all().into_iter().map(|(topic, check)| check.json(topic)).collect();
            json!({"name": node.name, "checked": node.checks.is_ok(), "ok": node.is_fine(), "checks": checks})
        };
        json!({
            "schema": SCHEMA,
            "host": self.host,
            "ok": self.things_to_fix() == 0,
            "checks": self.checks.iter().map(|(topic, check)| check.json(topic)).collect::<Value>(),
            "nodes": self.nodes.as_ref().map(|nodes| nodes.iter().map(node).collect::<Value>()),
        })
    }
}

/// Reads the checks back from another host's JSON. A status that this release does not know is no pass.
pub fn checks_in(line: &str) -> Option<Vec<(String, Check)>> {
    let check = |entry: &Value| {
        let text = |key: &str| entry[key].as_str().unwrap_or_default().to_owned();
        let check = match entry["status"].as_str() {
            Some("ok") => Check::Fine(text("text")),
            Some("note") => Check::Note(text("text")),
            _ => Check::broken(text("text"), text("mend")),
        };
        (super::page::shorten(text("topic"), 10), check)
    };
    Some(serde_json::from_str::<Value>(line).ok()?["checks"].as_array()?.iter().map(check).collect())
}
