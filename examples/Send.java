// Sends a message and prints its final status. Java 17 or later.
//   SMS_URL=http://127.0.0.1:18081 SMS_KEY=... SMS_SECRET=... java Send.java MOBILE CONTENT
import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.security.MessageDigest;
import java.time.Duration;
import java.time.Instant;
import java.util.HexFormat;
import java.util.UUID;
import java.util.regex.Pattern;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

public class Send {
    static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    public static void main(String[] args) throws Exception {
        String body = "{\"mobile\":" + quoted(args[0]) + ",\"content\":" + quoted(args[1]) + "}";
        // Keep the key with your order, and give the same one if you have to try again.
        String message = call("POST", "sms/messages", body, UUID.randomUUID().toString());
        String id = field(message, "messageId");
        for (int tries = 0; tries < 30; tries++) {
            message = call("GET", "sms/messages/" + id, "", null);
            if (field(message, "doneAt") != null) break;
            Thread.sleep(1000);
        }
        System.out.println(id + " " + field(message, "status"));
    }

    static String call(String method, String path, String json, String idempotencyKey) throws Exception {
        URI uri = URI.create(System.getenv("SMS_URL") + "/api/openapi/v1/" + path);
        byte[] body = json.getBytes(UTF_8);
        String timestamp = Long.toString(Instant.now().getEpochSecond()), nonce = UUID.randomUUID().toString();
        String bodyHash = HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(body));
        String text = String.join("\n", method, uri.getRawPath(), timestamp, nonce, bodyHash);
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(System.getenv("SMS_SECRET").getBytes(UTF_8), "HmacSHA256"));
        var request = HttpRequest.newBuilder(uri)
                .method(method, HttpRequest.BodyPublishers.ofByteArray(body))
                .timeout(Duration.ofSeconds(30))
                .header("Content-Type", "application/json")
                .header("X-App-Key", System.getenv("SMS_KEY"))
                .header("X-Timestamp", timestamp)
                .header("X-Nonce", nonce)
                .header("X-Signature", HexFormat.of().formatHex(mac.doFinal(text.getBytes(UTF_8))));
        if (idempotencyKey != null) request.header("Idempotency-Key", idempotencyKey);
        var answer = CLIENT.send(request.build(), HttpResponse.BodyHandlers.ofString(UTF_8));
        if (answer.statusCode() >= 300) throw new IllegalStateException(answer.body());
        return answer.body();
    }

    // The standard library has no JSON: use your application's library in place of these two.
    static String quoted(String text) {
        var json = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            json.append(c < ' ' || c == '"' || c == '\\' ? String.format("\\u%04x", (int) c) : c);
        }
        return json.append('"').toString();
    }

    static String field(String json, String name) {
        var found = Pattern.compile("\"" + name + "\":\"([^\"]*)\"").matcher(json);
        return found.find() ? found.group(1) : null;
    }
}
