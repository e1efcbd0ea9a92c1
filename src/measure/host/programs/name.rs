//! Names a process as its user would, from its command line.
//!
//! A name has the program's file name, and at most one more word: the file or class of code that an
//! interpreter runs, or a known tool's subcommand. No other argument is kept, since any may be a secret.

use super::heap;
use crate::model::{Heap, Role};

const MAX_NAME_BYTES: usize = 48;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub name: String,
    pub role: Role,
    pub heap: Heap,
    /// It is a worker or a helper that another program of the same runtime has started, and belongs to that.
    pub is_helper: bool,
    /// The programs that it starts are the ranks of a parallel one.
    pub starts_ranks: bool,
}

impl Identity {
    /// Returns the first word of the name, which is the same for `R` and `Rscript`.
    pub fn runtime(&self) -> &str {
        self.name.split(' ').next().unwrap_or_default().trim_end_matches("script")
    }
}

#[rustfmt::skip]
const SHELLS: &[&str] = &["bash", "csh", "dash", "fish", "ksh", "sh", "tcsh", "zsh"];
#[rustfmt::skip]
const LAUNCHERS: &[&str] = &[
    "Apptainer", "Singularity", "appinit", "apptainer", "bwrap", "ch-run", "conda", "conmon", "enroot", "env", "flock",
    "fuse-overlayfs", "mamba", "micromamba", "parallel", "pixi", "podman", "screen", "sinit", "singularity",
    "squashfuse", "squashfuse_ll", "srun", "sshd", "sshd-session", "starter", "starter-suid", "time", "timeout", "tmux",
    "torchrun", "unshare", "uv", "xargs", "xvfb-run",
];
#[rustfmt::skip]
const MPI_LAUNCHERS: &[&str] = &[
    "hydra_bstrap_proxy", "hydra_pmi_proxy", "mpiexec", "mpiexec.hydra", "mpiexec.mpich", "mpiexec.openmpi", "mpirun",
    "mpirun.mpich", "mpirun.openmpi", "orted", "orterun", "prted", "prterun",
];
#[rustfmt::skip]
const WORKBENCHES: &[&str] = &[
    "Xtigervnc", "Xvnc", "batchspawner-singleuser", "code-server", "jupyter-console", "jupyter-lab", "jupyter-nbclassic",
    "jupyter-notebook", "jupyter-server", "jupyter_server", "jupyterhub-singleuser", "jupyterlab", "notebook",
    "openvscode-server", "rserver", "rsession", "rstudio",
];
const KERNELS: &[&str] = &["ipykernel", "ipykernel_launcher", "jupyter-kernel"];
#[rustfmt::skip]
const NOTEBOOK_RUNNERS: &[&str] = &[
    "jupyter-book", "jupyter-execute", "jupyter-nbconvert", "jupyter-run", "jupytext", "nbconvert", "papermill", "quarto",
];
/// The first argument of these tools is always one of their own words, and never the user's.
#[rustfmt::skip]
const HAVE_SUBCOMMANDS: &[&str] = &[
    "bamtools", "bcftools", "bedtools", "bwa", "bwa-mem2", "cargo", "cellranger", "diamond", "dorado", "foldseek", "gatk",
    "git", "gmx", "gmx_d", "gmx_mpi", "gmx_mpi_d", "jellyfish", "kallisto", "mmseqs", "ollama", "pip", "salmon",
    "sambamba", "samtools", "seqkit", "seqtk", "vg", "vllm",
];
/// Each interpreter, and how the names of its files of code end.
const INTERPRETERS: &[(&str, &[&str])] = &[
    ("dotnet", &[".dll"]),
    ("julia", &[".jl"]),
    ("lua", &[".lua"]),
    ("node", &[".js", ".mjs", ".cjs"]),
    ("octave-cli", &[".m"]),
    ("perl", &[".pl"]),
    ("php", &[".php"]),
    ("ruby", &[".rb"]),
    ("tclsh", &[".tcl"]),
];
/// Python's libraries start their workers with code or a module that begins with one of these.
#[rustfmt::skip]
const PYTHON_HELPERS: &[&str] = &[
    "from multiprocessing.", "from multiprocess.", "from joblib.externals.loky", "from loky.", "joblib.externals.loky.",
    "loky.", "torch._inductor.compile_worker",
];
#[rustfmt::skip]
const JAVA_OPTIONS_WITH_A_VALUE: &[&str] = &[
    "-cp", "-classpath", "--class-path", "-p", "--module-path", "--upgrade-module-path", "--add-modules", "--add-opens",
    "--add-exports", "--add-reads", "--patch-module", "--limit-modules", "--enable-native-access", "--source",
];

/// `short_name` is the kernel's name for the process. `variable` looks into its environment.
pub fn identify(words: &[&str], short_name: &str, variable: &dyn Fn(&str) -> Option<String>) -> Identity {
    let (program, arguments) = match without_loader(words) {
        [first, arguments @ ..] if is_a_path(first, short_name) => (file_name(first), arguments),
        [title, ..] => (first_word_if_plain(title).unwrap_or(short_name), [].as_slice()),
        [] => (short_name, [].as_slice()),
    };
    // A login shell has a dash before its name.
    let program = program.trim_start_matches('-');
    let runtime = program.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    let mut identity = match runtime {
        _ if words.first().is_some_and(|path| is_vs_code(path, arguments)) => {
            Identity { role: Role::Workbench, ..named("VS Code") }
        }
        "python" | "pypy" => python(arguments),
        "R" => r(arguments),
        "java" => java(arguments, variable),
        _ if SHELLS.contains(&program) => Identity { role: Role::Launcher, ..named(program) },
        _ => match INTERPRETERS.iter().find(|(name, _)| *name == runtime) {
            Some(&(name, endings)) => interpreter(name, endings, arguments, variable),
            None => tool(program, arguments),
        },
    };
    identity.name = as_text(&identity.name);
    identity
}

fn named(name: impl Into<String>) -> Identity {
    Identity { name: name.into(), ..Identity::default() }
}

fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

fn as_text(name: &str) -> String {
    let mut text = String::new();
    for character in name.chars().map(|character| if character.is_control() { '?' } else { character }) {
        if text.len() + character.len_utf8() > MAX_NAME_BYTES {
            break;
        }
        text.push(character);
    }
    if text.trim().is_empty() { "?".into() } else { text }
}

/// A program may be started through the dynamic loader, as in `ld.so --library-path DIR PROGRAM`.
fn without_loader<'a, 'b>(words: &'a [&'b str]) -> &'a [&'b str] {
    let is_loader = |name: &str| name.starts_with("ld-") && name.contains(".so") || name == "ld.so";
    let [first, rest @ ..] = words else { return words };
    if !is_loader(file_name(first)) {
        return words;
    }
    let mut rest = rest;
    while let [option, after @ ..] = rest
        && option.starts_with("--")
    {
        rest = if *option == "--inhibit-cache" { after } else { after.get(1..).unwrap_or_default() };
    }
    if rest.is_empty() { words } else { rest }
}

/// Some programs write a title over their first word, and that may hold arguments.
fn is_a_path(first_word: &str, short_name: &str) -> bool {
    let file = file_name(first_word);
    // A script that is run by its own name lends that to the process, in place of its interpreter's.
    let is_its_file = file.starts_with("python") || (!short_name.is_empty() && file.starts_with(short_name));
    let has_odd_folder = first_word.contains(|letter: char| letter.is_whitespace() || "=:@".contains(letter));
    let has_arguments =
        file.contains(char::is_whitespace) || first_word.contains(" -") || first_word.contains(" /");
    !file.is_empty() && !has_arguments && (is_its_file || !has_odd_folder)
}

fn first_word_if_plain(title: &str) -> Option<&str> {
    let word = title.split_whitespace().next()?.trim_end_matches(':');
    (!word.contains(['/', '=', '@'])).then_some(word)
}

fn is_vs_code(path: &str, arguments: &[&str]) -> bool {
    let is_server = matches!(file_name(path), "node" | "code-server") || file_name(path).starts_with("code-");
    let folders = [".vscode-server", ".vscode/cli/", "/code-server", "/openvscode-server", ".cursor-server"];
    let is_tunnel = file_name(path) == "code" && matches!(arguments.first(), Some(&("tunnel" | "serve-web")));
    is_tunnel || (is_server && folders.iter().any(|folder| path.contains(folder)))
}

fn role_of(name: &str) -> Role {
    let roles = [
        (LAUNCHERS, Role::Launcher),
        (MPI_LAUNCHERS, Role::Launcher),
        (WORKBENCHES, Role::Workbench),
        (KERNELS, Role::Kernel),
        (NOTEBOOK_RUNNERS, Role::NotebookRunner),
    ];
    roles.iter().find(|(names, _)| names.contains(&name)).map_or(Role::Work, |&(_, role)| role)
}

fn tool(program: &str, arguments: &[&str]) -> Identity {
    let is_a_word = |word: &&&str| {
        word.starts_with(|first: char| first.is_ascii_alphabetic())
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
    };
    // bwa-mem2 runs as a file for the node's instructions, such as `bwa-mem2.avx2`.
    let stem = program.split('.').next().unwrap_or(program);
    match arguments.first().filter(is_a_word) {
        Some(subcommand) if HAVE_SUBCOMMANDS.contains(&stem) => named(format!("{stem} {subcommand}")),
        _ => Identity {
            role: role_of(program),
            starts_ranks: MPI_LAUNCHERS.contains(&program),
            ..named(program)
        },
    }
}

/// A file of code with no ending is a command of its own if it is installed as one, as `snakemake` is.
fn script(runtime: &str, path: &str, arguments: &[&str]) -> Identity {
    let file = file_name(path);
    let is_installed = path.rsplit('/').nth(1) == Some("bin") || role_of(file) != Role::Work;
    if path.starts_with("/dev/") && !path.starts_with("/dev/shm/") {
        named(runtime)
    } else if is_installed && !file.contains('.') {
        tool(file, arguments)
    } else {
        named(format!("{runtime} {file}"))
    }
}

fn python(mut arguments: &[&str]) -> Identity {
    while let [word, rest @ ..] = arguments {
        let Some(letters) = word.strip_prefix('-') else { return script("python", word, rest) };
        // Options can be run together, as in `-um module`, and the first that takes a value ends the word.
        let with_value = letters.find(['c', 'm', 'W', 'X']).filter(|_| !letters.starts_with('-'));
        let Some((option, attached)) = with_value.map(|at| letters[at..].split_at(1)) else {
            if letters.is_empty() {
                break;
            }
            arguments =
                if *word == "--check-hash-based-pycs" { rest.get(1..).unwrap_or_default() } else { rest };
            continue;
        };
        let (value, rest) = match rest {
            [value, rest @ ..] if attached.is_empty() => (*value, rest),
            _ => (attached, rest),
        };
        let is_helper = PYTHON_HELPERS.iter().any(|start| value.starts_with(start));
        match option {
            "m" if !is_helper => return python_module(value, rest),
            "m" | "c" => return Identity { is_helper, ..named("python") },
            _ => arguments = rest,
        }
    }
    named("python")
}

fn python_module(module: &str, arguments: &[&str]) -> Identity {
    match (module, role_of(module)) {
        (_, Role::Kernel) => Identity { role: Role::Kernel, ..named("ipykernel") },
        ("torch.distributed.run" | "torch.distributed.launch", _) => tool("torchrun", arguments),
        (_, role) => Identity { role, ..named(format!("python -m {module}")) },
    }
}

/// `Rscript fit.R` runs as `R --no-echo --no-restore --file=fit.R`, with each space written `~+~`.
fn r(arguments: &[&str]) -> Identity {
    let own: Vec<&str> = arguments.iter().copied().take_while(|word| *word != "--args").collect();
    let value_of = |option: &str| own.windows(2).find(|pair| pair[0] == option).map(|pair| pair[1]);
    let with_file =
        |command: &str, path: &str| named(format!("{command} {}", file_name(&path.replace("~+~", " "))));
    if let Some(path) = own.iter().find_map(|word| word.strip_prefix("--file=")) {
        return with_file("Rscript", path);
    }
    match (value_of("-f"), value_of("-e")) {
        (Some(path), _) => with_file("R", path),
        (_, Some(code)) if code.starts_with("IRkernel::main") => {
            Identity { role: Role::Kernel, ..named("IRkernel") }
        }
        (_, Some(_)) => {
            Identity { is_helper: own.iter().any(|code| code.contains("workRSOCK")), ..named("Rscript") }
        }
        _ => named("R"),
    }
}

fn java(arguments: &[&str], variable: &dyn Fn(&str) -> Option<String>) -> Identity {
    let mut own_options = 0;
    let mut code = None;
    while let [word, rest @ ..] = &arguments[own_options.min(arguments.len())..] {
        match *word {
            "-jar" | "-m" | "--module" => own_options += 1,
            _ if JAVA_OPTIONS_WITH_A_VALUE.contains(word) => own_options += 1 + rest.len().min(1),
            _ if word.starts_with(['-', '@']) => own_options += 1,
            _ => {
                let is_a_file =
                    arguments[..own_options].contains(&"-jar") || word.rsplit('.').next() == Some("java");
                let last_part = file_name(word);
                code = if is_a_file { Some(last_part) } else { last_part.rsplit('.').next() };
                break;
            }
        }
    }
    Identity {
        heap: heap::of_java(&arguments[..own_options], variable),
        ..named(code.map_or_else(|| "java".into(), |code| format!("java {code}")))
    }
}

/// A word after an option may be that option's value, so there only its ending shows a file of code.
fn interpreter(
    runtime: &str,
    endings: &[&str],
    arguments: &[&str],
    variable: &dyn Fn(&str) -> Option<String>,
) -> Identity {
    let is_inline_code = |word: &str| {
        let is_short_option = word.starts_with('-') && !word.starts_with("--");
        matches!(word, "--eval" | "--print" | "-p" | "-r" | "-")
            || (is_short_option && word.ends_with(['e', 'E']))
    };
    let is_code_file = |&(position, word): &(usize, &&str)| {
        !word.starts_with('-') && (position == 0 || endings.iter().any(|ending| word.ends_with(ending)))
    };
    let code_file = arguments.iter().take_while(|word| !is_inline_code(word)).enumerate().find(is_code_file);
    let options = &arguments[..code_file.map_or(arguments.len(), |(position, _)| position)];
    let identity = match code_file {
        Some((position, path)) => script(runtime, path, &arguments[position + 1..]),
        None => named(runtime),
    };
    match runtime {
        "node" => Identity { heap: heap::of_node(options, variable), ..identity },
        "dotnet" => Identity { heap: heap::OF_DOTNET, ..identity },
        "julia" if options.iter().any(|word| word.starts_with("--worker")) => {
            Identity { is_helper: true, ..identity }
        }
        "julia" if arguments.iter().any(|word| word.contains("IJulia")) => {
            Identity { role: Role::Kernel, ..named("IJulia") }
        }
        _ => identity,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::Bytes;

    /// An underscore between two slashes stands for a space within a word.
    fn of(line: &str) -> Identity {
        let words: Vec<String> = line.split(' ').map(|word| word.replace("/_/", " ")).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let file = if words[0].contains("secret") { "server" } else { file_name(words[0]) };
        identify(&words, &file.chars().take(15).collect::<String>(), &|_| None)
    }

    #[test]
    fn a_program_has_the_name_that_its_user_calls_it_and_no_other_argument() {
        for (line, name) in [
            ("/opt/bin/bwa mem -t 8 secret.fa", "bwa mem"),
            ("bwa-mem2.avx2 mem secret.fa", "bwa-mem2 mem"),
            ("samtools --secret sort", "samtools"),
            ("lmp -in secret.in", "lmp"),
            ("./a.out secret", "a.out"),
            ("/My/_/Tools/fit secret", "fit"),
            ("/lib64/ld-linux-x86-64.so.2 --library-path /secret /opt/lmp secret", "lmp"),
            ("python3.11 -u -W ignore -X dev code/train.py --token secret", "python train.py"),
            ("python3 -um pkg.train secret", "python -m pkg.train"),
            ("python3 -c secret secret.py", "python"),
            ("python3 -csecret secret.py", "python"),
            ("python3 - secret.py", "python"),
            ("/env/bin/python3 /env/bin/snakemake secret", "snakemake"),
            (
                "/usr/lib/R/bin/exec/R --no-echo --no-restore --file=a/my~+~fit.R --args secret",
                "Rscript my fit.R",
            ),
            ("/usr/lib/R/bin/exec/R -f fit.R --restore", "R fit.R"),
            ("/usr/lib/R/bin/exec/R -e secret --args --file=secret", "Rscript"),
            ("java -Xmx4g -Dkey=secret -jar /opt/picard.jar secret", "java picard.jar"),
            ("java -cp secret.jar --add-opens secret org.example.Main secret", "java Main"),
            ("java -m mod/org.example.Main secret", "java Main"),
            ("java Fit.java secret", "java Fit.java"),
            ("java -cp", "java"),
            ("julia --project -t 4 fit.jl secret", "julia fit.jl"),
            ("perl -ne secret secret.pl", "perl"),
            ("perl /usr/bin/prokka secret", "prokka"),
            ("node --title secret app.js", "node app.js"),
            ("bash secret.sh", "bash"),
            ("-bash", "bash"),
            ("redis-server/_/--requirepass/_//secret", "redis-server"),
            ("worker:/_/secret", "worker"),
            ("postgres://user:secret@host", "server"),
            ("key=a/secret", "server"),
            ("python3/_/--token/_/secret secret", "python"),
            ("python3 /dev/fd/63 secret", "python"),
            ("python3 train secret", "python train"),
            ("evil\n\u{1b}name", "evil"),
            ("a\u{1b}[2J", "a?[2J"),
        ] {
            assert_eq!(of(line).name, name, "{line}");
        }
    }

    #[test]
    fn launchers_workbenches_kernels_and_helpers_are_told_from_work() {
        for (line, role) in [
            ("mpirun -np 2 lmp", Role::Launcher),
            ("Apptainer/_/runtime/_/parent:/_/secret.sif", Role::Launcher),
            ("perl /usr/bin/parallel gzip", Role::Launcher),
            ("python3 -m torch.distributed.run train.py", Role::Launcher),
            ("python3 /usr/bin/jupyter-lab --no-browser", Role::Workbench),
            ("/usr/lib/rstudio-server/bin/rsession", Role::Workbench),
            ("/home/a/.vscode-server/bin/1f/node server-main.js", Role::Workbench),
            ("code tunnel", Role::Workbench),
            ("python3 -Xfrozen_modules=off -m ipykernel_launcher -f k.json", Role::Kernel),
            ("R --slave -e IRkernel::main() --args k.json", Role::Kernel),
            ("python3 /usr/bin/papermill a.ipynb b.ipynb", Role::NotebookRunner),
            ("python3 notebook.py", Role::Work),
            ("python3 time.py", Role::Work),
        ] {
            assert_eq!(of(line).role, role, "{line}");
        }
        for line in [
            "python3 -c from/_/multiprocessing.spawn/_/import/_/spawn_main --multiprocessing-fork",
            "python3 -m joblib.externals.loky.backend.popen_loky_posix",
            "R --no-echo -e parallel:::.workRSOCK() --args MASTER=localhost",
            "julia -Cnative --worker",
        ] {
            assert!(of(line).is_helper, "{line}");
        }
    }

    #[test]
    fn only_the_runtimes_own_options_size_its_heap() {
        assert_eq!(of("java -Xmx1g -Xmx2g Main -Xmx9g").heap.fixed, Some(Bytes::gib(2)));
        assert_eq!(
            of("java Main -Xmx9g").heap,
            Heap { fixed: None, share_of_limit: Some(0.25), is_hidden: false }
        );
        assert!(!of("python3 a.py -Xmx9g").heap.is_known());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_command_line_gives_a_short_name_on_one_line(
            program in "python3|java|R|perl|ld.so|bwa|\\PC{0,70}",
            arguments in proptest::collection::vec("-?-?[cmXef]?(jar|cp|file=)?(?s:.){0,30}", 0..5),
        ) {
            let words: Vec<&str> = [&program].into_iter().chain(&arguments).map(String::as_str).collect();
            let name = identify(&words, "", &|_| None).name;
            prop_assert!((1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control));
        }
    }
}
