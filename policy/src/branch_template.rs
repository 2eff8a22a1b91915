//! This module names the branch on which an issue is worked.

use std::fmt;
use std::str::FromStr;

use ringwall_rules::Invalid;

/// A template says how an issue's branch is named. It gives each issue a name of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BranchTemplate(String);

impl BranchTemplate {
    /// Fills in the template. Each value must already be fit for a branch's name.
    pub fn fill(&self, kind: &str, id: &str, unit: &str, title: &str) -> String {
        let name = self.0.replace("{type}", kind).replace("{id}", id);
        name.replace("{unit}", unit).replace("{title}", title)
    }
}

impl FromStr for BranchTemplate {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let template = Self(text.trim().to_owned());
        let refuse = |cause: &str| {
            let fix = "write it as in \"{type}/{id}-{title}\"; there is also {unit}";
            Err(Invalid::new(format!("{text:?} {cause}"), fix))
        };
        if !["{id}", "{unit}"].iter().any(|own| template.0.contains(own)) {
            return refuse("has neither {id} nor {unit}, so two issues could get one branch");
        }
        let sample = template.fill("x", "x", "x", "x");
        let is_plain = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter))
        };
        if !sample.split('/').all(is_plain) {
            return refuse("has more than letters, digits, -, _, / and the known names in braces");
        }
        Ok(template)
    }
}

impl fmt::Display for BranchTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
