"""Small real files, and a company's papers."""

import io

from PIL import Image, ImageDraw

COMPANY = {
    "company": "杭州青山信息技术有限公司",
    "credit_code": "91330106MA27W0000A",
    "legal_representative": "法定代表人",
    "province": "浙江",
    "city": "杭州",
    "address": "西湖区示例路 1 号",
    "bank_name": "示例银行西湖支行",
    "bank_account": "1202020009900012345",
    "contact_name": "联系人",
    "contact_mobile": "13912345678",
}


def picture(form="PNG", size=(420, 300)):
    image = Image.new("RGB", size, "ivory")
    ImageDraw.Draw(image).rectangle((8, 8, size[0] - 8, size[1] - 8), outline="goldenrod", width=4)
    image.save(stream := io.BytesIO(), form)
    return stream.getvalue()
