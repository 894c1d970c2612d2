// The server's notices and errors in Spanish. Only a Spanish browser loads this module, as
// `/widget-es.js`, so it imports nothing.

const LOCALE = navigator.languages.find((tag) => /^es\b/i.test(tag));

const NOUNS = {
  "an email": "un correo",
  "million pixels": "millones de píxeles",
  "other files": "niveles",
  attachment: "adjunto",
  cell: "celda",
  character: "carácter",
  characters: "caracteres",
  document: "documento",
  file: "archivo",
  hour: "hora",
  image: "imagen",
  in: "en",
  line: "línea",
  of: "de",
  page: "página",
  pixels: "píxeles",
  row: "fila",
  second: "segundo",
  sheet: "hoja",
  slide: "diapositiva",
  video: "vídeo",
  with: "con",
};

// Translates a size or type list, such as "12,000 rows in 2 sheets". Never pass a file name.
export const translateExtent = (english) =>
  english
    .replace(RegExp(`\\b(${Object.keys(NOUNS).join("|")})(s?)\\b`, "g"), (match, noun, plural) =>
      match in NOUNS ? NOUNS[match] : NOUNS[noun] + plural,
    )
    .replace(/\d+([,.]\d+)+/g, (digits) => (+digits.replaceAll(",", "")).toLocaleString(LOCALE));

const formatLimit = (_, limit) => `Supera el límite de ${translateExtent(limit)}.`;
const translateList = (names) => names.replace(/ and (\d+) more$/, " y $1 más");
const UNREADABLE = "No se pudo leer el archivo.";
const NO_MODEL = "El modelo no está disponible.";
const ONLY_TEXT = [
  /(The file|The model's|The model cannot)[^:]* only the text read from it\.$/,
  "El modelo no pudo recibir el archivo, solo el texto que se leyó en él.",
];

// By code: a default sentence, then optional [pattern, replacement] pairs that keep a detail.
const TRANSLATIONS_BY_CODE = {
  agent_empty: "El agente no dio ninguna respuesta.",
  agent_failed: "El agente tuvo un problema.",
  agent_timeout: "El agente tardó demasiado en responder.",
  asr_failed: "No se pudo transcribir la grabación.",
  attachments_off: "Este chat no admite archivos adjuntos.",
  closed: "La conversación se eliminó, o el servidor se está deteniendo.",
  conflict: "La conversación ha cambiado. Recarga la página.",
  context_too_long: "La conversación es demasiado larga para el modelo.",
  damaged_file: [
    "El archivo está dañado o incompleto.",
    [/Slide (\d+) is damaged\.$/, "La diapositiva $1 está dañada."],
  ],
  demo_model: "Este es un modelo muy pequeño, para hacer pruebas: cometerá errores.",
  description_failed: "No se pudieron describir las imágenes.",
  empty_file: [
    "El archivo está vacío o no contiene texto.",
    [/ is empty\.$/, ": El archivo está vacío."],
  ],
  empty_message: "El mensaje está vacío.",
  file_not_sent: [
    "El modelo no puede leer este archivo.",
    ONLY_TEXT,
    [/The file does not fit[^:]*$/, "El archivo no cabe en el contexto del modelo."],
    [/The file is still[^:]*$/, "El archivo aún se está leyendo."],
    [
      /^The model's context has no room for (.+)\. Name.*/,
      (_, names) =>
        `El modelo no tiene espacio para ${translateList(names)}. Nombra un archivo para usarlo.`,
    ],
  ],
  file_rejected: ["El proveedor del modelo rechazó este archivo.", ONLY_TEXT],
  file_shortened: [
    "El modelo recibió extractos del archivo.",
    [
      /(?: \(([^()]* [^()]*)\))? was shortened to fit.*/,
      (_, extent) =>
        `${extent ? ` (${translateExtent(extent)})` : ""} es largo: ` +
        "el modelo recibió los pasajes que vienen al caso y una muestra.",
    ],
  ],
  file_too_complex: [
    "El archivo es demasiado grande o complejo.",
    [/\b(?:It|The|A) [^:]* than ([^:]+?)(?: of memory)?(?: to process)?\.$/, formatLimit],
    [
      /The \w+ has ([\d,]+ pages); [^:]* ([\d,]+)\.$/,
      (_, actual, limit) =>
        `Tiene ${translateExtent(actual)}; el límite es ${translateExtent(limit)}.`,
    ],
  ],
  file_too_large: [
    "El archivo es demasiado grande.",
    [/^The file is larger than (\S+ MB)\b.*/, formatLimit],
    [/ is larger than (\S+ MB), .*/, (...groups) => `: ${formatLimit(...groups)}`],
    [/ is larger or longer than .*/, ": Es demasiado grande o largo para el modelo."],
  ],
  first_frame_only: "Solo se leyó el primer fotograma.",
  frames_sampled: "Solo se leyeron algunos fotogramas del vídeo.",
  hidden_cells: "También se leyeron las hojas, filas o columnas ocultas.",
  history_shortened: "La conversación es larga: el modelo solo recibió extractos del principio.",
  image_not_understood: "No se encontró texto en la imagen, y solo se puede leer su texto.",
  internal_error: "Algo salió mal.",
  interrupted: "El servidor se detuvo mientras respondía.",
  invalid_request: "El servidor no entendió la petición. Recarga la página.",
  knowledge_unreadable: "No se pudo leer uno de los documentos del agente.",
  media_rejected: "El modelo no pudo recibir un archivo.",
  members_not_read: [
    "No se leyeron algunos de los archivos que contiene.",
    [
      /([\d,]+ files?) inside not read/,
      (_, count) => `Contiene ${translateExtent(count)} sin leer`,
    ],
  ],
  message_too_late: "Tu último mensaje llegó tarde para cambiar esto. Si hace falta, reenvíalo.",
  model_cut_off: "La respuesta del modelo se cortó.",
  model_downloading: [
    "Descargando el modelo de voz…",
    [/.*: (\d+) of (\d+ MB)\./, "Descargando el modelo de voz: $1 de $2."],
  ],
  message_filtered:
    "El filtro de contenido del proveedor bloqueó este mensaje. Se omite de la conversación.",
  model_invalid_output: "La respuesta del modelo tenía un formato incorrecto.",
  model_empty: "El modelo no dio ninguna respuesta.",
  model_failed: `${NO_MODEL} Se volverá a intentar con el próximo mensaje.`,
  model_loading: ["Preparando el modelo…", [/.* (\d+%)\./, "Preparando el modelo… $1"]],
  model_malformed: "El modelo dio una respuesta que no se pudo usar.",
  model_rate_limited: "El modelo recibe demasiadas peticiones. Inténtalo en un momento.",
  model_refused: "El modelo rechazó la petición.",
  model_timeout: "El modelo tardó demasiado en responder.",
  model_unavailable: NO_MODEL,
  no_audio: "El archivo no tiene sonido.",
  no_speech: "No se oye a nadie hablar en la grabación.",
  no_voice: "Esta respuesta no se lee en voz alta: no hay voz para su idioma.",
  not_found: [
    "Esa conversación, respuesta o archivo ya no existe.",
    [/ is no longer stored\.$/, ": El archivo ya no existe."],
    [/.* no such agent\./, "No hay ningún chat en esta dirección."],
  ],
  nothing_to_retry: "Solo se puede reintentar la última respuesta, si falló.",
  ocr_limit: [
    "Parte del archivo no se leyó.",
    [/Not read: the limit is (\d+) .*/, "Sin leer: el límite es de $1 páginas o imágenes."],
  ],
  overloaded: "El servidor está ocupado. Inténtalo en un momento.",
  page_damaged: "La página está dañada.",
  password_protected: "El archivo tiene contraseña. Envíalo sin ella.",
  pictures_not_read: "Se leyó el texto, pero no las imágenes.",
  rate_limited: [
    "Demasiadas peticiones. Inténtalo en un momento.",
    [/.* files .* today\./, "El agente alcanzó su límite de archivos por hoy."],
    [/.* today\./, "El agente alcanzó su límite por hoy."],
  ],
  read_failed: [UNREADABLE, [/ could not be read\.$/, `: ${UNREADABLE}`]],
  read_interrupted: "La lectura se interrumpió. Inténtalo de nuevo.",
  reply_filtered: "El proveedor del modelo retuvo esta respuesta, o parte de ella.",
  reply_in_progress: "Podrás enviarlo cuando termine la respuesta.",
  reply_too_long: "La respuesta se alargó demasiado.",
  reply_truncated: "La respuesta llegó a su límite de longitud y se cortó.",
  retry_unsafe: "Este agente no puede repetir un turno. Envía otro mensaje.",
  speech_failed: "No se pudo leer la respuesta en voz alta.",
  stray_quote: [
    "Hay comillas sin cerrar: algunas celdas pueden estar mal separadas.",
    [
      /A quotation mark [^:]* from line ([\d,]+),.*/,
      (_, line) =>
        `Hay comillas sin cerrar desde la línea ${translateExtent(line)}: revisa esas celdas.`,
    ],
  ],
  text_damaged: [
    "El texto tiene caracteres dañados.",
    [
      /The text has ([\d,]+) [^:]* from line ([\d,]+)\.$/,
      (_, count, line) =>
        `Caracteres dañados: ${translateExtent(count)}, desde la línea ${translateExtent(line)}.`,
    ],
  ],
  text_not_recognised: "Parte del texto de la imagen no se pudo leer.",
  text_shortened: "El mensaje es demasiado largo: el modelo recibió extractos.",
  text_too_long: ["El mensaje es demasiado largo.", [/.* than (.+)\./, formatLimit]],
  too_many_files: [
    "Hay demasiados adjuntos.",
    [/.* (\d+) .*/, "Adjuntos por mensaje: $1 como máximo."],
  ],
  too_many_waiting: "Ya hay muchos mensajes esperando respuesta.",
  transcription_failed: "No se pudo transcribir el sonido del vídeo.",
  turn_ended: "Este mensaje ya tiene respuesta, así que no se puede editar.",
  unsupported_file: [
    "No se puede leer este formato.",
    [
      / is (?:of an unknown format|\w+ \(\S+\)); this agent accepts (.*)\.$/,
      (_, types) => `: Este chat no admite ese formato. Admite: ${translateExtent(types)}.`,
    ],
    [/ is not a recording\.$/, ": No es una grabación."],
    [/XLSB cannot[^:]*$/, "No se puede leer XLSB. Guárdalo como XLSX."],
  ],
  video_not_understood: "No se pudo leer nada en los fotogramas del vídeo.",
  voice_off: "Este chat no admite grabaciones.",
};

// Preserves a leading file name and page list, each of which ends with a colon.
export function translateNotice({ code, message }) {
  if (!Object.hasOwn(TRANSLATIONS_BY_CODE, code)) return message;
  const [sentence, ...patterns] = [TRANSLATIONS_BY_CODE[code]].flat();
  const replacement = patterns.find(([pattern]) => pattern.test(message));
  return message
    .replace(...(replacement ?? [/^(.*: (?=[A-Z]))?.*/s, `$1${sentence}`]))
    .replace(/\bPage(s? \d[^:.]*)(?=: )/, (_, pages) => `Página${translateList(pages)}`);
}
