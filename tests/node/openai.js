import { json } from "node:stream/consumers";
import OpenAI, { toFile } from "openai";

const { baseURL, apiKey, png, pdf, wav } = await json(process.stdin);
const client = new OpenAI({ baseURL, apiKey });
const buildRequest = (content) => ({ model: "support", messages: [{ role: "user", content }] });
const getReplyText = async (content) =>
  (await client.chat.completions.create(buildRequest(content))).choices[0].message.content;
const getErrorName = (promise) => promise.then(() => "nothing", (error) => error.constructor.name);
const streamCompletion = (text) => client.chat.completions.stream(buildRequest(text)).finalChatCompletion();

const file = await toFile(Buffer.from(wav, "base64"), "note.wav");
const speech = await client.audio.speech.create({
  model: "support", voice: "alloy", input: "Hello there.", response_format: "wav",
});
console.log(JSON.stringify({
  models: (await client.models.list()).data.map((model) => model.id),
  text: await getReplyText("Hi"),
  streamed: (await streamCompletion("Hi")).choices[0].message.content,
  image: await getReplyText([{ type: "image_url", image_url: { url: `data:image/png;base64,${png}` } }]),
  pdf: await getReplyText([{ type: "file", file: { filename: "a.pdf", file_data: `data:application/pdf;base64,${pdf}` } }]),
  heard: (await client.audio.transcriptions.create({ model: "support", file })).text,
  speech: Buffer.from(await speech.arrayBuffer()).subarray(0, 4).toString(),
  errors: [
    await getErrorName(new OpenAI({ baseURL, apiKey: "wrong" }).models.list()),
    await getErrorName(client.chat.completions.create({ ...buildRequest("Hi"), model: "other" })),
    await getErrorName(client.chat.completions.create({ ...buildRequest("Hi"), n: 2 })),
    await getErrorName(getReplyText("fail")),
    await getErrorName(streamCompletion("fail")),
  ],
}));
