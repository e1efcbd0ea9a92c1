//! How the runtimes that collect garbage choose the largest size of their heaps.

use crate::model::{Bytes, Heap};

/// Unless they are told otherwise, these take such a share of the memory limit that they find.
const JAVA_SHARE: f32 = 0.25;
const NODE_SHARE: f32 = 0.5;
pub const OF_DOTNET: Heap = Heap { fixed: None, share_of_limit: Some(0.75), is_hidden: false };
const SIZE_OPTIONS: &[&str] = &["-Xmx", "-mx", "-XX:MaxHeapSize="];
const FILE_OPTIONS: &[&str] = &["@", "-XX:VMOptionsFile=", "-XX:Flags="];

/// Of the options that set a thing, the last wins. `_JAVA_OPTIONS` comes after the command line.
pub fn of_java(options: &[&str], variable: &dyn Fn(&str) -> Option<String>) -> Heap {
    let [tools, launcher, overriding] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"]
        .map(|name| variable(name).unwrap_or_default());
    let before = tools.split_whitespace().chain(launcher.split_whitespace());
    let all: Vec<&str> = before.chain(options.iter().copied()).chain(overriding.split_whitespace()).collect();

    let share = java_share(&all);
    let of_stated_memory = || Some(java_size(last_value(&all, &["-XX:MaxRAM="])?)? * f64::from(share));
    let size = last_value(&all, SIZE_OPTIONS).and_then(java_size).or_else(of_stated_memory);
    let last_file = all.iter().rposition(|option| FILE_OPTIONS.iter().any(|start| option.starts_with(start)));
    let is_in_a_file = last_file.is_some_and(|file| last_value(&all[file..], SIZE_OPTIONS).is_none());
    let follows_the_node = size.is_none() && all.contains(&"-XX:-UseContainerSupport");
    let is_hidden = is_in_a_file || follows_the_node;
    match size {
        Some(size) => Heap { fixed: Some(size), share_of_limit: None, is_hidden },
        // A heap that starts larger than its share stays that large.
        None => Heap {
            fixed: last_value(&all, &["-Xms"]).and_then(java_size),
            share_of_limit: Some(share),
            is_hidden,
        },
    }
}

/// A percentage wins over the older fraction, wherever each stands.
fn java_share(options: &[&str]) -> f32 {
    let number = |starts| last_value(options, starts)?.parse::<f32>().ok().filter(|&number| number > 0.0);
    let as_percentage = number(&["-XX:MaxRAMPercentage="]).map(|percent| percent / 100.0);
    let as_fraction = number(&["-XX:MaxRAMFraction=", "-XX:DefaultMaxRAMFraction="]).map(f32::recip);
    as_percentage.or(as_fraction).map_or(JAVA_SHARE, |share| share.clamp(0.001, 1.0))
}

pub fn of_node(options: &[&str], variable: &dyn Fn(&str) -> Option<String>) -> Heap {
    let inherited = variable("NODE_OPTIONS").unwrap_or_default();
    let all: Vec<&str> = inherited.split_whitespace().chain(options.iter().copied()).collect();
    let mib = last_value(&all, &["--max-old-space-size=", "--max_old_space_size="])
        .and_then(|text| text.parse().ok());
    Heap { fixed: mib.map(Bytes::mib), share_of_limit: mib.is_none().then_some(NODE_SHARE), is_hidden: false }
}

fn last_value<'a>(options: &[&'a str], starts: &[&str]) -> Option<&'a str> {
    options.iter().rev().find_map(|option| starts.iter().find_map(|start| option.strip_prefix(start)))
}

/// A number with no unit counts bytes.
fn java_size(text: &str) -> Option<Bytes> {
    text.parse().ok().map(Bytes).or_else(|| Bytes::parse(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_counts_in_javas_own_order() {
        let with = |set: &'static str| move |name: &str| (name == set).then(|| "-Da=b -Xmx3g".to_owned());
        let size = |options, set| of_java(options, &with(set)).fixed;
        assert_eq!(size(&[], "JAVA_TOOL_OPTIONS"), Some(Bytes::gib(3)));
        assert_eq!(size(&["-Xmx1073741824"], "JAVA_TOOL_OPTIONS"), Some(Bytes::gib(1)));
        assert_eq!(size(&["-Xmx512M"], "_JAVA_OPTIONS"), Some(Bytes::gib(3)));
        assert_eq!(of_java(&["-XX:MaxRAMPercentage=75.0"], &|_| None).share_of_limit, Some(0.75));
    }

    #[test]
    fn each_way_to_size_the_heap_from_a_memory_counts() {
        let heap = |options: &[&str]| of_java(options, &|_| None);
        assert_eq!(heap(&["-XX:MaxRAMFraction=8"]).share_of_limit, Some(0.125));
        assert_eq!(heap(&["-XX:MaxRAMPercentage=50", "-XX:MaxRAMFraction=8"]).share_of_limit, Some(0.5));
        assert_eq!(heap(&["-XX:MaxRAM=8g"]).fixed, Some(Bytes::gib(2)));
        assert!(heap(&["-XX:-UseContainerSupport"]).is_hidden);
        assert!(!heap(&["-XX:-UseContainerSupport", "-Xmx1g"]).is_hidden);
    }

    #[test]
    fn a_file_of_options_hides_the_size_unless_one_follows_it() {
        let lines: [&[&str]; 3] = [&["@options"], &["-Xmx1g", "@options"], &["@options", "-Xmx1g"]];
        assert_eq!(lines.map(|options| of_java(options, &|_| None).is_hidden), [true, true, false]);
    }
}
