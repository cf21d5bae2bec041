//! Tells when a Dockerfile uses what the engine's own builder is too old for.

use regex::Regex;

/// A pattern for an instruction, its name for people, and the first Docker that builds it.
const FEATURES: [(&str, &str, (usize, usize)); 9] = [
    (r"RUN(\s+--\S+)*\s+--mount=\S*\$", "a variable in `RUN --mount`", (23, 0)),
    (r"RUN(\s+--\S+)*\s+--network=", "`RUN --network`", (23, 0)),
    (r#"(RUN|COPY)(\s[^"']*)?\s<<-?["']?[A-Z_]"#, "a here-document", (23, 0)),
    (r"(COPY|ADD)(\s+--\S+)*\s+--link", "`--link`", (23, 0)),
    (r"ADD(\s+--\S+)*\s+--checksum=", "`ADD --checksum`", (25, 0)),
    (r"ADD(\s+--\S+)*\s+--keep-git-dir", "`ADD --keep-git-dir`", (25, 0)),
    (r"RUN(\s+--\S+)*\s+--mount=(\S+,)?env=", "`env` in `RUN --mount`", (27, 3)),
    (r"(COPY|ADD)(\s+--\S+)*\s+--exclude=", "`--exclude`", (28, 5)),
    (r"COPY(\s+--\S+)*\s+--parents", "`COPY --parents`", (29, 1)),
];

#[derive(Debug, PartialEq)]
pub struct MissingFeature {
    pub cause: String,
    pub fix: String,
}

/// The newest feature of `dockerfile` that Docker `version` lacks.
pub fn missing_feature(dockerfile: &str, version: (usize, usize)) -> Option<MissingFeature> {
    let dockerfile = dockerfile.trim_start_matches('\u{feff}');
    let pattern = |text: &str| Regex::new(text).expect("a valid pattern");
    // Such a line makes the builder pull a frontend, which brings its own features.
    if pattern(r"(?i)\A(\s*#\s*\w+\s*=.*\n)*\s*#\s*syntax\s*=").is_match(dockerfile) {
        return None;
    }
    let instructions = instructions(dockerfile);
    let too_new = FEATURES.iter().rev().filter(|(.., since)| *since > version);
    too_new.into_iter().find_map(|(instruction, name, (major, minor))| {
        let instruction = pattern(&format!(r"(?i)^\s*{instruction}"));
        let (line, _) = instructions.iter().find(|(_, text)| instruction.is_match(text))?;
        Some(MissingFeature {
            cause: format!("line {line} of the Dockerfile has {name}, which needs Docker {major}.{minor}"),
            fix: "update the engine, or start the Dockerfile with `# syntax=docker/dockerfile:1`".to_owned(),
        })
    })
}

/// Each instruction on one line, with the number of its first.
fn instructions(dockerfile: &str) -> Vec<(usize, String)> {
    let mut instructions: Vec<(usize, String)> = Vec::new();
    let lines = dockerfile.lines().map(str::trim_end).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.trim_start().starts_with('#')) {
        match instructions.last_mut().filter(|(_, text)| text.ends_with('\\')) {
            Some((_, text)) => text.replace_range(text.len() - 1.., line),
            None => instructions.push((number, line.to_owned())),
        }
    }
    instructions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feature_is_missing_only_from_older_builders() {
        let dockerfile = "FROM a\r\n\r\nRUN --mount=type=cache,target=/c \\\r\n# why\r\n  --mount=source=${A},target=/a b\r\n";
        assert_eq!(
            missing_feature(dockerfile, (20, 10)).unwrap().cause,
            "line 3 of the Dockerfile has a variable in `RUN --mount`, which needs Docker 23.0"
        );
        assert_eq!(missing_feature(dockerfile, (23, 0)), None);
        assert_eq!(missing_feature(&format!("# syntax=docker/dockerfile:1\n{dockerfile}"), (20, 10)), None);
        for new in ["RUN <<EOF", "copy <<-'A' /b", "COPY --from=a --link b c", "COPY --parents a b"] {
            assert!(missing_feature(new, (20, 10)).is_some(), "{new}");
        }
        for old in
            ["RUN --mount=type=cache,target=/c echo $A", "RUN npm i --link", "RUN echo ' <<A'", "# RUN <<A"]
        {
            assert_eq!(missing_feature(old, (20, 10)), None, "{old}");
        }
    }
}
