//! Slurm's lists of nodes, such as `gpu-a[01-03,7],login`.

/// Slurm's own limit on the nodes of a range.
const MAX_NODES: usize = 1 << 16;
const MAX_NAME_BYTES: usize = 255;

/// Returns the names in a list, unless it is malformed or too long.
pub fn expand(list: &str) -> Option<Vec<String>> {
    first(list, MAX_NODES + 1).filter(|nodes| nodes.len() <= MAX_NODES)
}

/// The first node, and whether there are more.
pub fn first_of(list: &str) -> Option<(String, bool)> {
    let mut nodes = first(list, 2)?.into_iter();
    Some((nodes.next()?, nodes.next().is_some()))
}

fn first(list: &str, limit: usize) -> Option<Vec<String>> {
    let mut in_brackets = false;
    let items = list.split(|c| {
        in_brackets = (in_brackets || c == '[') && c != ']';
        c == ',' && !in_brackets
    });
    let mut nodes = Vec::new();
    for item in items.filter(|item| !item.is_empty()) {
        expand_item(String::new(), item, limit, &mut nodes)?;
    }
    Some(nodes)
}

fn expand_item(mut name: String, rest: &str, limit: usize, nodes: &mut Vec<String>) -> Option<()> {
    let (literal, rest) = rest.split_once('[').map_or((rest, None), |(literal, rest)| (literal, Some(rest)));
    name.push_str(literal);
    if name.len() > MAX_NAME_BYTES
        || !literal.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    {
        return None;
    }
    let Some(rest) = rest else {
        nodes.extend((nodes.len() < limit).then_some(name));
        return Some(());
    };
    let (ranges, rest) = rest.split_once(']')?;
    for range in ranges.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let width = low.len();
        let (low, high) = low
            .parse::<u64>()
            .ok()
            .zip(high.parse().ok())
            .filter(|(low, high)| low <= high && width <= 20)?;
        for number in low..=high {
            if nodes.len() >= limit {
                return Some(());
            }
            expand_item(format!("{name}{number:0width$}"), rest, limit, nodes)?;
        }
    }
    Some(())
}

/// Expands counts such as `16(x2),8`.
pub fn expand_counts(list: &str) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        let (count, times) =
            item.strip_suffix(')').and_then(|item| item.split_once("(x")).unwrap_or((item, "1"));
        let times = times.parse::<usize>().ok().filter(|&times| times <= MAX_NODES - counts.len())?;
        counts.resize(counts.len() + times, count.parse().ok()?);
    }
    Some(counts)
}

/// Whether Slurm would take `text` for one node, and not for a list.
pub fn is_one_name(text: &str) -> bool {
    !text.contains([',', '[', ' ', '\t', '\n'])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn keeps_padding_and_order() {
        assert_eq!(
            expand("gpu-a[08-10,7],login").unwrap(),
            ["gpu-a08", "gpu-a09", "gpu-a10", "gpu-a7", "login"]
        );
        assert_eq!(expand("r[1-2]n[1,3]").unwrap(), ["r1n1", "r1n3", "r2n1", "r2n3"]);
        assert_eq!(expand_counts("16(x2),8").unwrap(), [16, 16, 8]);
    }

    #[test]
    fn refuses_what_is_malformed_or_endless() {
        for list in ["n[1-", "n[3-1]", "n[a]", "../x", "None assigned", "n[1-99999999999]"] {
            assert_eq!(expand(list), None, "{list}");
        }
        assert_eq!(first_of("n[1-99999999999]"), Some(("n1".into(), true)));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_gives_plain_names_or_nothing(list in r"[an0-9\[\],\-/ \n]{0,24}") {
            for name in first(&list, 50).unwrap_or_default() {
                prop_assert!(!name.is_empty() && !name.contains(['[', ']', ',', '/', ' ', '\n']));
            }
        }
    }
}
