//! clouds.yaml and its companions, as installers and people write them.

use nodeaddr_lab::cloud::{Access, SECRET};

use super::support::*;

const USER: &str = "username: nodeaddr, project_name: demo";
const DOMAINS: &str = "user_domain_name: Default, project_domain_name: Default";

/// Writes the files into a folder of their own, and names the first one's cloud `lab` in the cloud-config.
/// `KEYSTONE` stands for its URL, and `SECRET` for the password.
fn access(lab: &Lab, files: &[(&str, String)]) -> Result<Access> {
    let folder = format!("config-{}", fastrand::u32(..));
    let mut paths = Vec::new();
    for (name, text) in files {
        let text = text.replace("KEYSTONE", &format!("{}/identity", lab.cloud.url())).replace("SECRET", SECRET);
        paths.push(lab.dir.write(&format!("{folder}/{name}"), text)?);
    }
    let config = format!("[Global]\nuse-clouds = true\ncloud = lab\nclouds-file = {}\n", paths[0].display());
    Ok(Access { config, env: lab.cloud.access().env })
}

/// A clouds.yaml whose entry `lab` has these keys in `auth`, on line 4, and then these lines.
fn clouds(auth: &str, rest: &str) -> (&'static str, String) {
    let auth = format!("auth: {{auth_url: 'KEYSTONE', {auth}}}");
    ("clouds.yaml", format!("clouds:\n  lab:\n    region_name: north-1\n    {auth}\n{rest}"))
}

fn complete(rest: &str) -> (&'static str, String) {
    clouds(&format!("{USER}, {DOMAINS}, password: SECRET"), rest)
}

/// Requires that `explain` reads the server.
async fn finds(server: &Instance, nodeaddr: Invocation<'_>) -> Result<()> {
    let output = nodeaddr.as_admin().run(&["explain", &server.name]).await?.to_string();
    ensure!(output.contains(&server.primary_ip()), "{output}");
    Ok(())
}

#[tokio::test]
async fn the_files_that_gophercloud_reads_are_read() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let server = lab.join("a").await?;
    let secure = |text: &str| ("secure.yaml", text.to_owned());
    let profile = format!("public-clouds:\n  vendor:\n    interface: admin\n    auth: {{{DOMAINS}}}\n");
    let profile = ("clouds-public.yaml", profile);
    let without_domains = format!("{USER}, password: SECRET");
    let anchored = format!("base: &base {{{USER}, {DOMAINS}}}\n{}", clouds("<<: *base, password: SECRET", "").1);
    let forms = [
        ("default_domain", vec![clouds(&format!("{without_domains}, default_domain: default"), "")]),
        ("empty entries", vec![complete("    cacert:\n    verify:\n  old:\n  older:\n    auth:\n")]),
        ("other keys", vec![complete("    identity_api_version: 3\n    regions: [a, {name: b}]\ncache: {a: 1}\n")]),
        ("a closing ---", vec![complete("---\n")]),
        ("a merge key", vec![("clouds.yaml", anchored)]),
        ("internalURL", vec![complete("    interface: internalURL\n")]),
        ("profile", vec![clouds(&without_domains, "    profile: vendor\n    interface: public\n"), profile.clone()]),
        ("cloud as profile", vec![clouds(&without_domains, "    cloud: vendor\n    interface: public\n"), profile]),
        ("an empty secure.yaml", vec![complete(""), secure("# nothing yet\n")]),
        ("an empty clouds key", vec![complete(""), secure("clouds:\n")]),
        (
            "secure.yaml wins",
            vec![
                clouds(&format!("{USER}, {DOMAINS}, password: old"), ""),
                secure("clouds:\n  lab:\n    auth:\n      password: SECRET\n"),
            ],
        ),
        (
            "endpoint_type wins over interface in any file",
            vec![complete("    endpoint_type: public\n"), secure("clouds:\n  lab:\n    interface: admin\n")],
        ),
        ("all in secure.yaml", vec![("clouds.yaml", "clouds:\n  lab:\n".into()), secure(&complete("").1)]),
    ];
    let mut failures = Vec::new();
    for (form, files) in forms {
        if let Err(error) = finds(&server, patient(&lab).access(access(&lab, &files)?)).await {
            failures.push(format!("{form}: {error}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[tokio::test]
async fn a_trust_id_scopes_the_login() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let server = lab.join("a").await?;
    let in_cloud_config = lab.cloud.access_by(nodeaddr_lab::Login::Trust)?.config;
    let trust = in_cloud_config.lines().find_map(|line| line.strip_prefix("trust-id = ")).context("no trust")?;
    let file = clouds(&format!("username: nodeaddr, {DOMAINS}, password: SECRET, trust_id: {trust}"), "");
    finds(&server, patient(&lab).access(access(&lab, &[file])?)).await?;
    assert_eq!(lab.cloud.logins(), ["trust"]);
    Ok(())
}

#[tokio::test]
async fn a_password_that_looks_like_another_type_keeps_its_spelling() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let server = lab.join("a").await?;
    for password in ["007", "1e3", "0x1F", "1.10", "12345678901234567890123456789012", "no", "2026-01-02", ".inf"] {
        lab.cloud.set(|settings| settings.password = password.into());
        let file = clouds(&format!("{USER}, {DOMAINS}, password: {password}"), "");
        finds(&server, patient(&lab).access(access(&lab, &[file])?)).await.context(password)?;
    }
    Ok(())
}

#[tokio::test]
async fn cacert_is_used_and_verify_false_is_ignored_with_a_warning() -> Result<()> {
    let mut lab = lab(Kind::OpenStack).await?;
    lab.cloud = Cloud::start_tls(Kind::OpenStack).await?;
    let server = lab.join("a").await?;
    let right_ca = complete(&format!("    cacert: {}\n", lab.cloud.login_file("ca.pem").display()));
    finds(&server, patient(&lab).access(access(&lab, &[right_ca])?)).await?;

    lab.cloud.reset_calls();
    let wrong_ca = lab.dir.write("wrong-ca.pem", nodeaddr_lab::pki::Pki::new()?.ca_pem())?;
    let unverified = complete(&format!("    verify: False\n    cacert: {}\n", wrong_ca.display()));
    let controller = patient(&lab).access(access(&lab, &[unverified])?).spawn().await?;
    assert_mentions(lab.problem(&server.name, "CloudUnavailable").await?, &["certificate"]);
    assert_mentions(controller.log(), &["clouds.lab.verify is ignored", "tls-insecure"]);
    assert_eq!(lab.cloud.total_calls(), 0);
    Ok(())
}

#[tokio::test]
async fn a_bad_value_is_blamed_on_its_own_file_and_key() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let secure = |auth: &str| ("secure.yaml", format!("clouds:\n  lab:\n    auth:\n      {auth}\n"));
    for (files, expected) in [
        (vec![complete("    interface: private\n")], "clouds.yaml: clouds.lab.interface: expected public"),
        (vec![complete("    cacert: missing.pem\n")], "clouds.yaml: clouds.lab.cacert: cannot read missing.pem"),
        (vec![complete("    profile: nobody\n")], "clouds.yaml: clouds.lab.profile: no clouds-public.yaml"),
        (
            vec![clouds(&format!("{USER}, password: SECRET"), "")],
            "auth.username: it needs a domain; set user_domain_name",
        ),
        (vec![clouds(&format!("{USER}, {DOMAINS}"), "")], "clouds.yaml: clouds.lab.auth.password: "),
        (vec![complete(""), secure("auth_url: keystone")], "secure.yaml: clouds.lab.auth.auth_url: expected a URL"),
        (vec![complete(""), secure("password: [SECRET]")], "secure.yaml: line 4: `password`"),
        (vec![complete(""), secure("password: @SECRET")], "secure.yaml: line 4: `password`"),
        (vec![complete("\tinterface: public\n")], "clouds.yaml: line 5 is indented with a tab"),
        (vec![complete("    interface:\u{a0}public\n    key:\n")], "clouds.yaml: line 5 has a no-break space"),
    ] {
        let output = patient(&lab).access(access(&lab, &files)?).run(&[]).await?;
        assert_eq!(output.code, 1, "{output}");
        assert_mentions(&output.stderr, &[expected]);
        assert!(!output.stderr.contains("line 1") && !output.stderr.contains("line 3"), "{output}");
        assert!(!output.stderr.contains(SECRET), "{output}");
    }
    Ok(())
}

#[tokio::test]
async fn a_folder_that_cannot_be_searched_is_passed_over() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let server = lab.join("a").await?;
    // Permissions do not stop root, as whom the tests may run. These two fail for everyone.
    std::os::unix::fs::symlink("secure.yaml", lab.dir.path().join("secure.yaml"))?;
    let nodeaddr = patient(&lab).access(access(&lab, &[complete("")])?).env("HOME", "/dev/null");
    finds(&server, nodeaddr).await
}
