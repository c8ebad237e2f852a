//! Finding Keystone, and what its refusals are taken to mean.

use nodeaddr_lab::Login;
use nodeaddr_lab::cloud::SECRET;

use super::support::*;

#[tokio::test]
async fn auth_url_may_end_in_any_version() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    for (number, end) in ["v3.0", "v3.14/", "v3/auth/tokens"].into_iter().enumerate() {
        let server = lab.join(&format!("node-{number}")).await?;
        let _controller =
            patient(&lab).config(&format!("auth-url = {}/identity/{end}", lab.cloud.url())).spawn().await?;
        lab.follows(&server).await.context(end)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_revoked_application_credential_is_named_as_the_cause() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let running = lab.join("running").await?;
    let _controller = patient(&lab).access(lab.cloud.access_by(Login::ApplicationCredential)?).spawn().await?;
    lab.follows(&running).await?;

    lab.cloud.revoke_application_credential();
    let new = lab.join("new").await?;
    let message = lab.problem(&new.name, "CloudAccessDenied").await?;
    assert_mentions(&message, &["application credential was revoked"]);
    assert!(!message.contains("prox"), "{message}");
    Ok(())
}

#[tokio::test]
async fn the_404_of_a_wrong_auth_url_blames_the_url() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let server = lab.join("a").await?;
    let access = lab.cloud.access_by(Login::ApplicationCredential)?;
    let wrong_url = format!("auth-url = {}/dashboard", lab.cloud.url());
    let _controller = patient(&lab).access(access).config(&wrong_url).spawn().await?;

    let message = lab.problem(&server.name, "CloudUnavailable").await?;
    assert_mentions(&message, &["no Keystone", "/dashboard/v3/auth/tokens", "auth-url"]);
    assert!(!message.contains("revoked"), "{message}");
    Ok(())
}

#[tokio::test]
async fn an_error_that_repeats_a_secret_shows_none() -> Result<()> {
    for (service, status) in [("login", "HTTP 400"), ("servers", "HTTP 500"), ("ports", "HTTP 500")] {
        let lab = lab(Kind::OpenStack).await?;
        let server = lab.join("a").await?;
        lab.cloud.echo_secrets(service, true);
        let controller = patient(&lab).arg("--v=9").spawn().await?;

        let node = lab.node_where(&server.name, "a problem", |node| node.problem().is_some()).await?;
        let condition = format!("{:?}", node.condition("NodeAddressProblem"));
        assert_mentions(&condition, &[status]);
        let events = format!("{:?}", lab.nodes.events(&server.name).await?);
        for text in [condition, events, controller.log()] {
            assert!(!text.contains(SECRET) && !text.contains("LABTOKEN"), "{service}: {text}");
        }
    }
    Ok(())
}
