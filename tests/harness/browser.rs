//! A page in headless Chromium, with no network. Screenshots are kept in `target/ci/screenshots`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

const FRAME: &str = include_str!("frame.html");
const DARK: &str = "--blink-settings=preferredColorScheme=0";

pub struct Page {
    file: PathBuf,
}

impl Page {
    pub fn new(name: &str, html: &str) -> Self {
        let folder = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/target/ci/screenshots"));
        fs::create_dir_all(&folder).unwrap();
        let file = folder.join(format!("{name}.html"));
        fs::write(&file, html).unwrap();
        Self { file }
    }

    fn chromium(arguments: &[String]) -> String {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("timeout");
        command.args(["180", "unshare", "--net", "chromium", "--headless", "--no-sandbox", "--disable-gpu"]);
        command.args(["--hide-scrollbars", "--allow-file-access-from-files", "--no-pdf-header-footer"]);
        command.arg(format!("--user-data-dir={}", profile.path().display())).env("HOME", profile.path());
        let output = command.args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// What `frame.html` finds in the page at that width.
    pub fn look(&self, width: u32, is_dark: bool) -> Value {
        let view = format!("{width}-{}", if is_dark { "dark" } else { "light" });
        let frame = self.file.with_extension("frame.html");
        let name = self.file.file_name().unwrap().to_str().unwrap();
        fs::write(&frame, FRAME.replace("PAGE", name).replace("WIDTH", &width.to_string())).unwrap();
        let mut arguments = vec![
            format!("--window-size={width},1500"),
            format!("--screenshot={}", self.file.with_extension(format!("{view}.png")).display()),
            "--dump-dom".into(),
            format!("file://{}", frame.display()),
        ];
        arguments.extend(is_dark.then(|| DARK.into()));
        let dom = Self::chromium(&arguments);
        let found = dom.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0;
        serde_json::from_str(&found.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")).unwrap()
    }

    /// The text of the page as printed from a dark screen.
    pub fn print(&self) -> String {
        let pdf = self.file.with_extension("pdf");
        Self::chromium(&[
            DARK.into(),
            format!("--print-to-pdf={}", pdf.display()),
            format!("file://{}", self.file.display()),
        ]);
        String::from_utf8(Command::new("pdftotext").arg("-layout").arg(pdf).arg("-").output().unwrap().stdout)
            .unwrap()
    }
}
