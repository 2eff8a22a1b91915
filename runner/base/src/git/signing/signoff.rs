//! This module adds a `Signed-off-by` line to a message. `git interpret-trailers` is not used, since
//! a repository's settings can make that run a command.

const TRAILER: &str = "Signed-off-by";

/// Returns `message` with the sign-off of `author` among the trailers at its end.
pub(super) fn add(message: &[u8], author: &str) -> Vec<u8> {
    let signoff = format!("{TRAILER}: {author}");
    let text = message.trim_ascii_end();
    // The first paragraph is the subject, whatever it looks like.
    let last_paragraph =
        text.windows(2).rposition(|pair| pair == b"\n\n").map(|at| &text[at + 2..]);
    let lines = || last_paragraph.into_iter().flat_map(|text| text.split(|&byte| byte == b'\n'));
    let has_trailers = last_paragraph.is_some() && lines().all(is_trailer);
    if has_trailers && lines().any(|line| line == signoff.as_bytes()) {
        return message.to_vec();
    }
    let gap = if has_trailers { "\n" } else { "\n\n" };
    [text, gap.as_bytes(), signoff.as_bytes(), b"\n"].concat()
}

fn is_trailer(line: &[u8]) -> bool {
    let key = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').count();
    key > 0 && line[key..].starts_with(b": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signoff_joins_the_trailers_and_is_not_repeated() {
        for (message, expected) in [
            ("fix: it", "fix: it\n\nOWN\n"),
            ("It\n\nA body: with words.\n", "It\n\nA body: with words.\n\nOWN\n"),
            ("It\n\nCloses: 7\n\n", "It\n\nCloses: 7\nOWN\n"),
            ("It\n\nOWN\nCloses: 7\n", "It\n\nOWN\nCloses: 7\n"),
            ("It\n\nOWN\n\nMore.\n", "It\n\nOWN\n\nMore.\n\nOWN\n"),
            ("", "\n\nOWN\n"),
        ] {
            let filled = |text: &str| text.replace("OWN", "Signed-off-by: A <a@lab.test>");
            let added = add(filled(message).as_bytes(), "A <a@lab.test>");
            assert_eq!(String::from_utf8(added).unwrap(), filled(expected));
        }
    }
}
