//! A kubeconfig's tokens and credential plugins.

use nodeaddr_lab::pki::Pki;
use nodeaddr_lab::stub::Stub;
use nodeaddr_lab::wait;

use super::peers::Kubeconfig;
use crate::support::*;

/// A user whose plugin is this shell script. `$1` is an ExecCredential with `status`.
fn plugin(script: &str, status: Value) -> Value {
    let version = "client.authentication.k8s.io/v1beta1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    json!({"exec": {"apiVersion": version, "command": "/bin/sh", "args": ["-c", script, "plugin", credential.to_string()]}})
}

const PRINT: &str = r#"printf %s "$1""#;

#[tokio::test]
async fn a_token_with_a_line_break_is_an_error() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let mut kubeconfig = Kubeconfig::new(&lab)?;
    let token = "hunter2\nhunter2";
    for user in [
        json!({"token": token}),
        json!({"tokenFile": lab.dir.write("token", token)?}),
        json!({"auth-provider": {"name": "oidc", "config": {"id-token": token}}}),
        plugin(PRINT, json!({"token": token})),
        plugin(PRINT, json!({"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"})),
    ] {
        *kubeconfig.user() = user;
        let output = kubeconfig.plan(&lab, &[]).await?.unwrap_err();
        assert!(output.contains("line break") && !output.contains("hunter2"), "{output}");
    }
    Ok(())
}

#[tokio::test]
async fn a_token_file_may_end_in_a_newline() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let mut kubeconfig = Kubeconfig::new(&lab)?;
    let token = format!("{}\n", kubeconfig.user()["token"].as_str().context("no token")?);
    *kubeconfig.user() = json!({"tokenFile": lab.dir.write("token", token)?});
    assert_eq!(kubeconfig.plan(&lab, &[]).await?, Ok(()));
    Ok(())
}

#[tokio::test]
async fn a_plugin_may_give_a_client_certificate() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let server = Pki::new()?;
    let client = Pki::new()?;
    let stub = Stub::start(Some(server.server_config_for_clients_of(&client)?), |_| (403, String::new())).await?;
    let mut kubeconfig = Kubeconfig::for_stub(&lab, &stub, &server.ca_pem())?;
    let status = json!({"clientCertificateData": client.certificate_pem(), "clientKeyData": client.key_pem()});
    *kubeconfig.user() = plugin(PRINT, status);
    let output = kubeconfig.plan(&lab, &[]).await?;
    assert!(!stub.requests().is_empty(), "{output:?}");
    Ok(())
}

#[tokio::test]
async fn a_plugin_that_fails_at_a_refresh_does_not_get_its_output_logged() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let mut kubeconfig = Kubeconfig::new(&lab)?;
    let token = kubeconfig.user()["token"].as_str().context("no token")?.to_owned();
    let broken = lab.dir.path().join("broken");
    let script = format!("{PRINT}; test ! -e {} || {{ {PRINT} >&2; exit 3; }}", broken.display());
    // A token that has expired is fetched anew for each request.
    *kubeconfig.user() = plugin(&script, json!({"token": token, "expirationTimestamp": "2001-01-01T00:00:00Z"}));
    let controller = kubeconfig.spawn(&lab, &["--v=9"], &[])?;
    lab.follows(&lab.join("a").await?).await?;

    std::fs::write(broken, "")?;
    lab.join("b").await?;
    wait::until("the failure in the log", async || {
        let log = controller.log();
        assert!(!log.contains(&token), "{log}");
        ensure!(log.contains("the plugin /bin/sh failed (exit status: 3)"), "{log}");
        Ok(())
    })
    .await
}
