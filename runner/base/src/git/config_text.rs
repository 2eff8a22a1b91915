//! This module writes a file of git settings, in which no value can end its line or start another
//! key.

use std::fmt::Write;

#[derive(Default)]
pub struct ConfigText(String);

impl ConfigText {
    /// Adds a key, which has the form `section.name` or `section.subsection.name`.
    pub fn set(&mut self, key: &str, value: &str) {
        let Some((section, name)) = key.rsplit_once('.') else { return };
        let header = match section.split_once('.') {
            Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
            None => section.to_owned(),
        };
        // Writing to a string cannot fail.
        let _ = writeln!(self.0, "[{header}]\n\t{name} = {}", quoted(value));
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Puts `text` in double quotes, in the form that git reads in settings and in attributes.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::sample::Sample;

    #[test]
    fn git_reads_back_each_value_and_no_other_key() {
        let sample = Sample::new();
        for value in [" O'Neil \"Jo\" #1; \\", "a\n[core]\n\tpager = x", "Zoë\t", ""] {
            let mut text = ConfigText::default();
            text.set("filter.a.\"b.clean", value);
            sample.write("written", text.as_str());
            let listed = sample.git("config -z --list --file written");
            assert_eq!(listed, format!("filter.a.\"b.clean\n{value}\0"));
        }
    }
}
