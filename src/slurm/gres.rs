//! Lists of generic resources. Releases write them differently: `gpu:a100:2`, `gres:gpu:2`, `gres/gpu:a100=2`.

use super::values;
use crate::model::Bytes;

#[derive(Debug, PartialEq, Eq)]
pub struct Gres<'a> {
    pub name: &'a str,
    pub kind: Option<&'a str>,
    pub count: u64,
    /// This is the entry as `--gres` takes it.
    pub text: String,
}

pub fn parse(list: &str) -> Vec<Gres<'_>> {
    let mut in_parentheses = false;
    let items = list.split(|c| {
        in_parentheses = (in_parentheses || c == '(') && c != ')';
        c == ',' && !in_parentheses
    });
    items.filter_map(parse_item).collect()
}

fn parse_item(item: &str) -> Option<Gres<'_>> {
    // `GresUsed` writes a missing type as (null).
    let (untyped, item) = item.split_once(":(null)").unwrap_or(("", item));
    let item = item.split('(').next()?;
    let item = ["gres:", "gres/"].iter().find_map(|prefix| item.strip_prefix(prefix)).unwrap_or(item);
    let mut parts: Vec<&str> = [untyped]
        .into_iter()
        .chain(item.split([':', '=']))
        .filter(|&part| !matches!(part, "" | "no_consume"))
        .collect();
    let count =
        if parts.len() > 1 { parts.last().and_then(|last| values::size(last, Bytes(1))) } else { None };
    parts.truncate(parts.len() - usize::from(count.is_some()));
    let name = parts.first().filter(|name| !name.is_empty())?;
    Some(Gres {
        name,
        kind: parts.get(1).copied(),
        count: count.map_or(1, |count| count.0),
        text: item.replace('=', ":"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_releases_form() {
        let read =
            |list| parse(list).iter().map(|gres| (gres.name, gres.kind, gres.count)).collect::<Vec<_>>();
        assert_eq!(read("gres:gpu:2"), [("gpu", None, 2)]);
        assert_eq!(read("gres/gpu:a100=2,gres/nvme"), [("gpu", Some("a100"), 2), ("nvme", None, 1)]);
        assert_eq!(
            read("gpu:1g.10gb:7(S:0,1),gpu:2080:1,gpu:t4"),
            [("gpu", Some("1g.10gb"), 7), ("gpu", Some("2080"), 1), ("gpu", Some("t4"), 1)]
        );
        assert_eq!(read("(null)"), []);
    }
}
