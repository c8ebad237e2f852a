use super::*;

fn config(text: &str) -> Config {
    Config::new(Document::parse(text.as_bytes()).unwrap())
}

fn error(text: &str) -> String {
    Document::parse(text.as_bytes()).err().unwrap_or_else(|| panic!("accepted: {text}")).to_string()
}

#[test]
fn values_read_as_gcfg_reads_them() {
    for (line, value) in [
        ("K =   two  words  ", "two  words"),
        ("k = a=b", "a=b"),
        ("k = abc#def", "abc"),
        ("k = abc ; note", "abc"),
        (r#"k = " a#b;c ""#, " a#b;c "),
        (r#"k = x"y z"w"#, "xy zw"),
        ("k = '$abc%'", "'$abc%'"),
        (r#"k = "a\\b\"c\n\t""#, "a\\b\"c\n\t"),
        (r#"k = a\"b"#, "a\"b"),
        ("k = one\\\n  two", "one  two"),
        ("k = one\\\r\n  two\r", "one  two"),
        ("k = a\n[other]\nk = c\n[global]\nk = b", "b"),
        ("k = a\n[Global \"x\"]\nk = b", "a"),
    ] {
        assert_eq!(config(&format!("[gLoBaL]\n{line}\n")).section("Global").string("k"), Some(value), "{line}");
    }
}

#[test]
fn bad_syntax_names_the_line_and_never_the_value() {
    for line in [
        r#"k = "hunter2\q""#,
        r#"k = "hunter2"#,
        r"k = hunter2\\b",
        "k = \"hunter2\\\nx\"",
        "auth_url = hunter2",
        "a.b = hunter2",
        "k: hunter2",
        "hunter2!",
        "= hunter2",
        "[Class \"\"]",
        "[Class.Blue]",
        "[Class] hunter2",
        "k = hunter2\0",
    ] {
        let message = error(&format!("[Global]\n{line}\n"));
        assert!(message.starts_with("line 2: ") && !message.contains("hunter2"), "{line}: {message}");
    }
    assert!(error("k = v").contains("before any section"));
    assert!(error("[Global]\nproject_name = x").contains("write `tenant-name`"));
}

#[test]
fn lists_and_booleans() {
    let config = config("[s]\nl = x\nl\nl = a,b\nl =\nl = c\nbare\noff = \"OFF\"\nbad = maybe");
    let section = config.section("s");
    assert_eq!(section.list("l").iter().map(|item| item.value).collect::<Vec<_>>(), ["a,b", "c"]);
    assert_eq!([section.flag("bare"), section.flag("off"), section.flag("bad")], [true, false, false]);
    assert_eq!(config.finish().errors, [Finding::at(9, "bad: expected true or false")]);
}

#[test]
fn files_as_people_save_them() {
    let text = "[Global]\r\n\tRegion = nörth ; here\r\n";
    let utf16 = |unit: fn(u16) -> [u8; 2], mark: &str| format!("{mark}{text}").encode_utf16().flat_map(unit).collect();
    let forms: [Vec<u8>; 5] = [
        format!("\u{feff}{text}").into(),
        text.replace('\n', "").into(),
        utf16(u16::to_le_bytes, "\u{feff}"),
        utf16(u16::to_be_bytes, "\u{feff}"),
        utf16(u16::to_le_bytes, ""),
    ];
    for bytes in forms {
        assert_eq!(Config::new(Document::parse(&bytes).unwrap()).section("global").string("region"), Some("nörth"));
    }
}

#[test]
fn other_kinds_of_file_are_recognized() {
    assert!(error("clouds:\n  prod:\n    auth: {}\n").contains("clouds.yaml"));
    assert!(error("apiVersion: v1\nkind: Secret\n").contains("YAML"));
    assert!(error("#!/bin/bash\nexport OS_AUTH_URL=x\n").contains("openrc"));
    assert!(error("W0dsb2JhbF0KcmVnaW9uID0geAo=\n").contains("base64"));
}

#[test]
fn likely_mistakes_get_a_warning_with_the_line() {
    let config =
        config("[Global]\npassword = a#b\ntoken = a ; note\nproject-name = p\nregoin = r\nlb-method = x\n[Globl]");
    let global = config.section("Global");
    let _ = (global.secret("password"), global.secret("token"), global.string("tenant-name"), global.string("region"));
    let warnings = config.finish().warnings;
    assert_eq!(warnings.iter().filter_map(|warning| warning.line).collect::<Vec<_>>(), [2, 4, 5, 7]);
    assert!(warnings[1].message.contains("`tenant-name`"), "{warnings:?}");
}

#[test]
fn the_parser_never_panics() {
    let pieces: [&[u8]; 18] = [
        b"[",
        b"]",
        b"\"",
        b"\\",
        b"\n",
        b"\r",
        b"=",
        b"#",
        b" ",
        b"k",
        b"[s]\n",
        b"k=",
        b"\xff\xfe",
        b"\0",
        "é".as_bytes(),
        b"_",
        b":",
        "\u{a0}".as_bytes(),
    ];
    let mut accepted = 0;
    for seed in 0..50_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = if random.bool() { b"[s]\nk=".to_vec() } else { Vec::new() };
        bytes.extend((0..random.usize(..12)).flat_map(|_| pieces[random.usize(..pieces.len())]));
        if let Ok(document) = Document::parse(&bytes) {
            let config = Config::new(document);
            let _ = (config.section("s").secret("k"), config.section("s").duration("k"));
            config.finish();
            accepted += 1;
        }
    }
    assert!(accepted > 1_000, "the inputs no longer reach past the first error");
}
