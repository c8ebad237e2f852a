//! Cutting a DescribeInstances reply down to what nodeaddr reads.
//!
//! EC2 cannot be asked for fewer fields, and skipping an element here costs a fraction of the SDK's parsing of it.

use quick_xml::{Reader, Writer, events::Event};

use crate::description::is_read;

pub fn applies_to(reply: &[u8]) -> bool {
    reply.trim_ascii_end().ends_with(b"</DescribeInstancesResponse>")
}

pub fn trim(reply: &[u8]) -> quick_xml::Result<Vec<u8>> {
    let mut reader = Reader::from_reader(reply);
    let mut writer = Writer::new(Vec::with_capacity(reply.len() / 2));
    loop {
        match reader.read_event()? {
            Event::Start(tag) if !is_read(tag.local_name().as_ref()) => _ = reader.read_to_end(tag.name())?,
            Event::Eof => return Ok(writer.into_inner()),
            event => writer.write_event(event)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::config::{BehaviorVersion, Credentials, Region};
    use aws_smithy_runtime_api::client::{
        http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
        orchestrator::{HttpRequest, HttpResponse},
    };

    use super::*;
    use crate::description::{Narrow, Reply};

    /// A reply with a value for every field of [`Reply`].
    const FULL: &str = "<DescribeInstancesResponse><requestId>r</requestId><nextToken>t</nextToken>\
        <reservationSet><item><ownerId>1</ownerId><instancesSet><item><instanceId>i-1</instanceId>\
        <instanceType>m6i.large</instanceType><instanceState><code>80</code><name>stopped</name></instanceState>\
        <stateReason><code>Server.ScheduledStop</code><message>m</message></stateReason>\
        <placement><availabilityZone>z</availabilityZone><availabilityZoneId>z1</availabilityZoneId></placement>\
        <privateDnsName>a</privateDnsName><dnsName>b</dnsName><privateIpAddress>10.0.0.1</privateIpAddress>\
        <ipAddress>192.0.2.1</ipAddress><tagSet><item><key>k</key><value>v</value></item></tagSet>\
        <networkInterfaceSet><item><networkInterfaceId>eni-1</networkInterfaceId><status>in-use</status>\
        <attachment><status>attached</status><deviceIndex>0</deviceIndex><networkCardIndex>0</networkCardIndex>\
        </attachment><privateIpAddress>10.0.0.1</privateIpAddress><privateIpAddressesSet><item>\
        <privateIpAddress>10.0.0.1</privateIpAddress><primary>true</primary></item></privateIpAddressesSet>\
        <ipv6AddressesSet><item><ipv6Address>2001:db8::1</ipv6Address><isPrimaryIpv6>true</isPrimaryIpv6></item>\
        </ipv6AddressesSet></item></networkInterfaceSet></item></instancesSet></item></reservationSet>\
        </DescribeInstancesResponse>";

    /// Answers every request with its text, and opens no connection.
    #[derive(Debug)]
    struct Canned(String);

    impl HttpConnector for Canned {
        fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
            HttpConnectorFuture::ready(Ok(HttpResponse::new(200.try_into().unwrap(), self.0.clone().into())))
        }
    }

    async fn as_read(xml: String) -> String {
        let connector = SharedHttpConnector::new(Canned(xml));
        let config = aws_sdk_ec2::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new("eu-west-1"))
            .endpoint_url("http://127.0.0.1:1")
            .credentials_provider(Credentials::new("key", "secret", None, None, "test"))
            .http_client(http_client_fn(move |_, _| connector.clone()));
        let reply = aws_sdk_ec2::Client::from_conf(config.build()).describe_instances().send().await.unwrap();
        format!("{:?}", Reply::narrow(reply))
    }

    #[tokio::test]
    async fn every_field_that_can_be_read_survives() {
        let whole = as_read(FULL.into()).await;
        assert!(!whole.contains("None") && !whole.contains("[]"), "the sample lacks a field: {whole}");
        assert_eq!(as_read(trimmed(FULL).unwrap()).await, whole);
    }

    fn trimmed(xml: &str) -> quick_xml::Result<String> {
        trim(xml.as_bytes()).map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn an_unread_element_goes_with_all_that_it_holds() {
        let xml = "<item><groupSet><item><name>a</name><groupSet></groupSet></item></groupSet><name>b</name></item>";
        assert_eq!(trimmed(xml).unwrap(), "<item><name>b</name></item>");
    }

    #[test]
    fn text_that_looks_like_markup_stays_as_it_is() {
        let kept = "<value> &lt;groupSet&gt; &amp;&#233; é<![CDATA[<groupSet>]]></value>";
        let xml = format!("<item><description><![CDATA[</description>]]></description>{kept}</item>");
        assert_eq!(trimmed(&xml).unwrap(), format!("<item>{kept}</item>"));
    }

    #[test]
    fn a_reply_with_a_piece_missing_is_refused() {
        assert!(trimmed("<instancesSet><item><instanceId>i-1</instancesSet>").is_err());
        assert!(trimmed("<instancesSet><groupSet><item></instancesSet>").is_err());
    }
}
