//! The resource options of `sbatch`, as they are written in a script's `#SBATCH` lines or on a command line.

use std::ops::Range;

use super::options::OptionName;
use super::{gres, values};
use crate::model::{Bytes, GpuRequest, GpuScope, MemoryRequest, Request, Resource, Seconds};

/// Letters that take no value, and so can come before another in one word.
const FLAG_LETTERS: &[u8] = b"EHOQWXlsuv";
const FLAG_NAMES: [&str; 25] = [
    "rightsize-auto",
    "contiguous",
    "no-kill",
    "overcommit",
    "oversubscribe",
    "reboot",
    "spread-job",
    "test-only",
    "use-min-nodes",
    "verbose",
    "parsable",
    "wait",
    "quiet",
    "hold",
    "exclusive",
    "requeue",
    "no-requeue",
    "gpu-sample",
    "exact",
    "overlap",
    "label",
    "unbuffered",
    "kill-on-bad-exit",
    "pty",
    "ignore-pbs",
];
/// `--signal` without a time warns the job this long before its limit.
const DEFAULT_SIGNAL_LEAD: Seconds = Seconds(60.0);
const SCOPES: [GpuScope; 5] =
    [GpuScope::Gres, GpuScope::PerNode, GpuScope::PerJob, GpuScope::PerTask, GpuScope::PerSocket];

#[derive(Clone, Debug)]
pub struct Directive {
    pub name: OptionName,
    pub value: String,
    /// Where the whole option, and its value without quotes, stand in the text.
    pub span: Range<usize>,
    pub value_span: Range<usize>,
}

/// One job's options, or one component's.
#[derive(Clone, Debug, Default)]
pub struct Directives {
    pub options: Vec<Directive>,
    pub exclusive: bool,
    /// `--ignore-pbs` was given, so `#PBS` and `#BSUB` lines are only comments.
    pub ignores_pbs: bool,
    /// On a command line, where the script or the program begins, after the options.
    pub command_start: Option<usize>,
    /// On a command line, the text of `--wrap` begins here.
    pub wrap_start: Option<usize>,
    /// Where a new line can go: just after the last `#SBATCH` line.
    pub end: usize,
}

/// Returns how long before the job's end a value of `--signal` has it warned.
pub fn signal_lead(value: &str) -> Seconds {
    let seconds = value.split_once('@').and_then(|(_, seconds)| seconds.parse::<u32>().ok());
    seconds.map_or(DEFAULT_SIGNAL_LEAD, |seconds| Seconds(seconds.into()))
}

/// Splits on spaces outside quotes, up to a comment.
fn words(text: &[u8], mut at: usize, end: usize) -> Vec<Range<usize>> {
    let mut words = Vec::new();
    loop {
        at += text[at..end].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        let start = at;
        let mut quote = None;
        while at < end && (quote.is_some() || !(text[at].is_ascii_whitespace() || text[at] == b'#')) {
            match text[at] {
                b'\\' => at = (at + 1).min(end - 1),
                byte @ (b'"' | b'\'') if quote.is_none_or(|open| open == byte) => {
                    quote = quote.xor(Some(byte))
                }
                _ => {}
            }
            at += 1;
        }
        if at == start {
            return words;
        }
        words.push(start..at);
    }
}

impl Directives {
    /// One for each component. Like `sbatch`, it stops at the first line that is not a comment.
    pub fn of_script(script: &[u8]) -> Vec<Self> {
        let mut components = vec![Self::default()];
        let mut start = 0;
        for line in script.split_inclusive(|&byte| byte == b'\n') {
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            let end = start + line.len();
            if !text.trim_ascii().is_empty() && !text.trim_ascii_start().starts_with(b"#") {
                break;
            }
            let words = text.strip_prefix(b"#SBATCH").map(|rest| words(script, end - rest.len(), end));
            if words.iter().flatten().any(|word| {
                [b"hetjob".as_slice(), b"packjob"]
                    .iter()
                    .any(|name| script[word.clone()].eq_ignore_ascii_case(name))
            }) {
                components.push(Self::default());
            }
            if let Some(component) = components.last_mut()
                && (words.is_some() || (start == 0 && text.starts_with(b"#!")))
            {
                component.read(script, &words.unwrap_or_default(), false);
                component.end = end;
            }
            start = end;
        }
        components
    }

    /// The options before the script or command. Accounting keeps no quotes, so this is a best reading.
    pub fn of_command_line(line: &str) -> Self {
        let mut directives = Self::default();
        directives.read(
            line.as_bytes(),
            words(line.as_bytes(), 0, line.len()).get(1..).unwrap_or_default(),
            true,
        );
        directives
    }

    fn read(&mut self, text: &[u8], words: &[Range<usize>], stops_at_command: bool) {
        let mut words = words.iter();
        let mut may_be_a_value = false;
        while let Some(word) = words.next() {
            let bytes = &text[word.clone()];
            let is_command = !bytes.starts_with(b"-")
                && (!may_be_a_value
                    || [b".sh".as_slice(), b".sbatch", b".slurm"]
                        .iter()
                        .any(|ending| bytes.ends_with(ending)));
            if stops_at_command && is_command {
                self.command_start = Some(word.start);
                return;
            }
            if stops_at_command && bytes.starts_with(b"--wrap") {
                self.wrap_start = Some(text.len().min(word.start + "--wrap=".len()));
                return;
            }
            self.ignores_pbs |= bytes == b"--ignore-pbs";
            self.exclusive |= bytes == b"--exclusive";
            may_be_a_value = match bytes {
                [b'-', b'-', name @ ..] => {
                    !name.contains(&b'=') && !FLAG_NAMES.iter().any(|flag| flag.as_bytes() == name)
                }
                [b'-', letter] => !FLAG_LETTERS.contains(letter),
                _ => false,
            };
            let Some((name, attached)) = option_in(bytes) else { continue };
            let Some(mut value) =
                attached.map(|offset| word.start + offset..word.end).or_else(|| words.next().cloned())
            else {
                return;
            };
            let span = word.start..value.end;
            if let [open @ (b'"' | b'\''), .., close] = text[value.clone()]
                && open == close
            {
                value = value.start + 1..value.end - 1;
            }
            self.options.push(Directive {
                name,
                value: String::from_utf8_lossy(&text[value.clone()]).into_owned(),
                span,
                value_span: value,
            });
            may_be_a_value = false;
        }
    }

    /// The last one given counts.
    pub fn value(&self, name: OptionName) -> Option<&str> {
        self.options.iter().rfind(|option| option.name == name).map(|option| option.value.as_str())
    }

    pub fn time_limit(&self) -> Option<Seconds> {
        values::time_limit(self.value(OptionName::Time)?)
    }

    pub fn memory(&self) -> Option<MemoryRequest> {
        let size = |name| values::size(self.value(name)?.trim_end_matches(['b', 'B']), Bytes::mib(1));
        let per_node = size(OptionName::Mem).map(|all| {
            if all == Bytes::ZERO { MemoryRequest::WholeNode } else { MemoryRequest::PerNode(all) }
        });
        per_node
            .or_else(|| size(OptionName::MemPerCpu).map(MemoryRequest::PerCpu))
            .or_else(|| size(OptionName::MemPerGpu).map(MemoryRequest::PerGpu))
    }

    pub fn gpus(&self) -> Option<GpuRequest> {
        SCOPES.into_iter().find_map(|scope| {
            let value = self.value(OptionName::for_gpus(scope))?;
            let list = if scope == GpuScope::Gres { value.to_owned() } else { format!("gpu:{value}") };
            let gpus = gres::parse(&list).into_iter().find(|gres| gres.name == "gpu")?;
            Some(GpuRequest { scope, kind: gpus.kind.map(str::to_owned), count: gpus.count as u32 })
        })
    }

    pub fn count(&self, name: OptionName) -> Option<u32> {
        self.value(name)?.parse().ok().filter(|&count| count > 0)
    }

    /// Whether one of these options sets the size of `resource`.
    pub fn sets(&self, resource: Resource) -> bool {
        self.options.iter().any(|option| option.name.resource() == Some(resource))
    }

    /// Fills in the options that tie a request. The controller's record lacks some of them, and accounting all.
    pub fn describe_ties(&self, request: &mut Request) {
        let signal_lead = self.value(OptionName::Signal).map(signal_lead);
        let hinted_threads = (self.value(OptionName::Hint) == Some("nomultithread")).then_some(1);
        let gpu_options = [OptionName::GpuBind, OptionName::GpuFreq, OptionName::GresFlags];

        // Where the run and these options differ, the larger figure is the one that a new request must allow for.
        let longer = |a: Option<Seconds>, b| a.into_iter().chain(b).reduce(Seconds::max);
        request.signal_lead = longer(request.signal_lead, signal_lead);
        request.time_min =
            longer(request.time_min, self.value(OptionName::TimeMin).and_then(values::time_limit));
        request.min_cpus_per_node = request.min_cpus_per_node.max(self.count(OptionName::MinCpus));
        request.tasks_per_gpu = request.tasks_per_gpu.or_else(|| self.count(OptionName::TasksPerGpu));
        request.threads_per_core =
            request.threads_per_core.or(self.count(OptionName::ThreadsPerCore)).or(hinted_threads);
        request.has_fixed_nodes |= self.count(OptionName::Nodes).is_some();
        request.has_gpu_options |= gpu_options.iter().any(|&name| self.value(name).is_some());
    }

    /// Fills in how a request was spelled, which accounting does not keep. What is known already stays.
    pub fn describe(&self, request: &mut Request, nodes: u32) {
        self.describe_ties(request);
        request.memory = request.memory.or_else(|| self.memory());
        request.cpus_per_task = request.cpus_per_task.or_else(|| self.count(OptionName::CpusPerTask));
        request.cpus_per_gpu = request.cpus_per_gpu.or_else(|| self.count(OptionName::CpusPerGpu));
        request.tasks_per_node = request.tasks_per_node.or_else(|| self.count(OptionName::TasksPerNode));
        request.tasks = request
            .tasks
            .or_else(|| self.count(OptionName::Tasks))
            .or_else(|| request.tasks_per_node?.checked_mul(nodes))
            .or_else(
                || if nodes == 1 { request.tasks_per_gpu?.checked_mul(self.gpus()?.count) } else { None },
            )
            .or_else(|| request.cpus?.checked_div(request.cpus_per_task?));
        request.exclusive |= self.exclusive;
        if request.gpus.is_none() {
            request.gpus = self.gpus();
            let others = gres::parse(self.value(OptionName::Gres).unwrap_or_default())
                .into_iter()
                .filter(|gres| gres.name != "gpu");
            request.other_gres = others.map(|gres| gres.text).collect();
        }
    }
}

/// Which of our options a word is, and where its value starts if it is in the same word.
fn option_in(word: &[u8]) -> Option<(OptionName, Option<usize>)> {
    if word.starts_with(b"--") {
        let equals = word.iter().position(|&byte| byte == b'=');
        let given = &word[..equals.unwrap_or(word.len())];
        let name = OptionName::from_long(given)?;
        return Some((name, equals.map(|equals| equals + 1)));
    }
    let at = 1 + word.strip_prefix(b"-")?.iter().position(|letter| !FLAG_LETTERS.contains(letter))?;
    let name = OptionName::from_letter(word[at])?;
    Some((name, (at + 1 < word.len()).then_some(at + 1)))
}
