//! Keeps what a user wrote from being taken for anything but text.

/// Escapes whatever would control a terminal, or change the direction of the text.
pub fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            plain.extend(c.escape_default());
        } else {
            plain.push(c);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_cannot_steer_the_terminal() {
        assert_eq!(plain("é\x1b[2J\t\n\u{9b}\u{202e}"), r"é\u{1b}[2J\t\n\u{9b}\u{202e}");
    }
}
