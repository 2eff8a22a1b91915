//! This module matches paths in a repository against patterns, as `.gitignore` does.

use std::fmt;
use std::str::FromStr;

use glob::{MatchOptions, Pattern};
use ringwall_rules::Invalid;

/// A pattern covers the paths that it matches, and all paths below those. A pattern with no slash,
/// or with only a final one, matches at any depth.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPattern {
    text: String,
    pattern: Pattern,
}

impl PathPattern {
    /// Makes a pattern for this one path, whatever characters it has.
    pub fn literal(path: &str) -> Self {
        let pattern = Pattern::new(&Pattern::escape(path)).expect("an escaped pattern is valid");
        Self { text: path.to_owned(), pattern }
    }

    /// Returns whether the pattern covers `path` in its exact case. Use this to grant something.
    pub fn covers(&self, path: &str) -> bool {
        self.matches(path, true)
    }

    /// Returns whether the pattern covers `path` in any case. Use this to refuse something, since
    /// macOS writes `API/x` into `api/`.
    pub fn covers_any_case(&self, path: &str) -> bool {
        self.matches(path, false)
    }

    fn matches(&self, path: &str, case_sensitive: bool) -> bool {
        let options = MatchOptions {
            case_sensitive,
            require_literal_separator: true,
            require_literal_leading_dot: false,
        };
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        folders.chain([path]).any(|path| self.pattern.matches_with(path, options))
    }
}

impl FromStr for PathPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let refuse = |cause: &str, fix: &str| Invalid::new(format!("{text:?} {cause}"), fix);
        if text.contains('\\') {
            let fix = format!("write {:?}", text.replace('\\', "/"));
            return Err(refuse("has a backslash, which git's paths do not", &fix));
        }
        if text.contains(['{', '}']) || text.starts_with('!') {
            return Err(refuse(
                "has braces or a negation",
                "write one plain pattern for each case",
            ));
        }
        let body = text.trim_end_matches('/');
        let anchored = body.contains('/');
        let body = body.strip_prefix("./").or(body.strip_prefix('/')).unwrap_or(body);
        // The folder itself counts too, since a link can take its place.
        let body = body.strip_suffix("/**").unwrap_or(body);
        if body.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(refuse("is not a path in the repository", "write it as in \"api/**\""));
        }
        let whole = if anchored { body.to_owned() } else { format!("**/{body}") };
        let pattern = Pattern::new(&whole).map_err(|error| {
            refuse(&format!("is not a pattern: {}", error.msg), "write it as in \"api/**/*.proto\"")
        })?;
        Ok(Self { text: text.to_owned(), pattern })
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_cover_what_gitignore_would() {
        for (pattern, path, covered) in [
            ("api/**", "api/v1/a.proto", true),
            ("api/**", "api", true),
            ("api/**", "apiary/a", false),
            ("api/**", "src/api/a", false),
            ("./api/", "api/a", true),
            ("api/", "src/api/a", true),
            ("/Makefile", "sub/Makefile", false),
            ("*.sql", "db/.hidden/1.sql", true),
            ("src/*.rs", "src/a/b.rs", false),
            ("**", "a/b", true),
        ] {
            let parsed: PathPattern = pattern.parse().unwrap();
            assert_eq!(parsed.covers(path), covered, "{pattern} on {path}");
        }
    }

    #[test]
    fn only_a_refusal_ignores_case() {
        let pattern: PathPattern = "api/**".parse().unwrap();
        assert!(pattern.covers_any_case("API/a") && !pattern.covers("API/a"));
    }

    #[test]
    fn a_pattern_that_could_never_match_is_refused() {
        for pattern in ["", "../a", "a\\b", "*.{js,ts}", "!a", "a//b", "a/[", "a**b"] {
            assert!(pattern.parse::<PathPattern>().is_err(), "{pattern}");
        }
    }
}
